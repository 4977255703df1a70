// Adds the guard to a server of the official SDK. The SDK skips a hook that throws, so none does.
import type { SettleContext, VerifyContext, x402ResourceServer } from "@x402/core/server";
import type { PaymentPayload, PaymentRequirements } from "@x402/core/types";
import { Guard, type GuardOptions, type Hold, type SlotNamespace } from "./guard.ts";
import { paymentOf } from "./payment.ts";

type Abort = { abort: true; reason: string; message?: string };
type HttpContext = { request?: { adapter?: { getUrl(): string } } };

/** Makes `server` run its handler once for a payment, however many copies arrive. */
export function withGuard(
  server: x402ResourceServer,
  slots: SlotNamespace,
  options?: GuardOptions,
): x402ResourceServer {
  const guard = new Guard(slots, options);
  /** The holds that no settlement has used yet. The SDK passes one payload object to every hook. */
  const holds = new WeakMap<object, Hold>();

  function takeHold(payload: object): Hold | undefined {
    const hold = holds.get(payload);
    holds.delete(payload);
    return hold;
  }

  async function reserve(context: VerifyContext): Promise<Abort | undefined> {
    const { paymentPayload, requirements, transportContext } = context;
    const url = (transportContext as HttpContext | undefined)?.request?.adapter?.getUrl();
    const payment = paymentOf(paymentPayload, requirements, url ?? "");
    const hold = "code" in payment ? payment : await guard.reserve(payment);
    if (hold.status !== "reserved") return abort(hold.code, hold.message);
    holds.set(paymentPayload, hold);
    return undefined;
  }

  /** The `upfront` flow verifies nothing, and a forged payment must not take a slot. */
  async function verifyAndReserve(context: SettleContext): Promise<Abort | undefined> {
    const { paymentPayload, requirements, declaredExtensions, transportContext } = context;
    const extra = { ...requirements.extra, paymentFlow: "authorization" };
    // Some facilitators demand that `accepted` equals the requirements.
    const copy = { ...paymentPayload, accepted: { ...paymentPayload.accepted, extra } };
    const { isValid, invalidReason, invalidMessage } = await server.verifyPayment(
      copy as PaymentPayload,
      { ...requirements, extra } as PaymentRequirements,
      declaredExtensions,
      transportContext,
    );
    if (isValid && takeHold(copy)) return undefined;
    return abort(invalidReason ?? "verify-failed", invalidMessage);
  }

  return server
    .onAfterVerify(async (context) =>
      context.result.isValid ? reserve(context).catch(failClosed) : undefined,
    )
    .onBeforeSettle(async (context) =>
      // From here on the payment may be public, so its hold is never released.
      takeHold(context.paymentPayload) ? undefined : verifyAndReserve(context).catch(failClosed),
    )
    .onVerifiedPaymentCanceled(async ({ paymentPayload, reason }) => {
      // An abort may be ours, of a copy that holds nothing.
      if (reason !== "after_verify_aborted") await takeHold(paymentPayload)?.release();
    });
}

function abort(reason: string, message?: string): Abort {
  return { abort: true, reason, message };
}

function failClosed(cause: unknown): Abort {
  console.error("x402-edge-guard refused a payment that it could not check:", String(cause));
  return abort("verify-failed", "The payment could not be checked.");
}
