// Faults for `service.on(selector, fault)`. Any function of (call, next) is one too.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Hex, toHex } from "viem";
import type { FacilitatorCall } from "./facilitator.ts";
import type { Call, Fault, Reply } from "./service.ts";

export * from "./rpc-faults.ts";

/** A fault that suits every service. */
type AnyFault = <C extends Call>(...args: Parameters<Fault<C>>) => Reply | Promise<Reply>;

export function delay(ms: number): AnyFault {
  return (_call, next) => sleep(ms).then(() => next());
}

/** Answers in the service's place. A string is sent as it is, anything else as JSON. */
export function reply(status: number, body: unknown = "", headers?: Reply["headers"]): AnyFault {
  return () => ({ status, headers, ...(typeof body === "string" ? { body } : { json: body }) });
}

/** Resets the connection; the service never acts. */
export function drop(): AnyFault {
  return () => ({ drop: true });
}

/** Never answers; the service never acts. */
export function hang(): AnyFault {
  return () => new Promise(() => {});
}

export function rateLimit(): AnyFault {
  return reply(429, { error: "too many requests" }, { "retry-after": "1" });
}

/** Lets the service act (a settle is broadcast and mined), then loses its answer to `fault`. */
export function afterActing<C extends Call>(fault: Fault<C>): Fault<C> {
  return async (call, next) => {
    const real = await next();
    return fault(call, async () => real);
  };
}

/** Facilitator: /verify says no. */
export function refuseVerify(invalidReason: string, status = 200): Fault<FacilitatorCall> {
  return ({ payer }) => ({ status, json: { isValid: false, invalidReason, payer } });
}

/** Facilitator: /settle says no, and broadcasts nothing. */
export function refuseSettle(
  errorReason: string,
  { status = 200, transaction = "" } = {},
): Fault<FacilitatorCall> {
  return ({ payer, network }) => ({
    status,
    json: { success: false, errorReason, transaction, network, payer },
  });
}

/** Facilitator: /settle reports success, and broadcasts nothing. */
export function lieAboutSuccess(transaction: Hex = toHex(randomBytes(32))): Fault<FacilitatorCall> {
  return ({ payer, network }) => ({ json: { success: true, transaction, network, payer } });
}
