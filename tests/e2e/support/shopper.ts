// One buyer's side of a retry, for tests that run side by side on one server.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Buyer, BuyerOptions, SignOptions } from "../../../dev/buyer/buyer.ts";
import { Payment, receiptOf } from "../../../dev/buyer/payment.ts";
import { inParallel } from "../../../dev/many.ts";
import type { FacilitatorCall } from "../../../dev/services/facilitator.ts";
import type { OriginCall } from "../../../dev/services/origin.ts";
import { openRaw, type RawRequest } from "./raw.ts";
import type { Server } from "./server.ts";
import type { TestStack } from "./test-stack.ts";
import { eventually } from "./wait.ts";

/** The default method of each flow. */
export const FLOWS = [
  { flow: "authorization", init: { method: "GET" } },
  { flow: "upfront", init: { method: "POST", body: '{"size":"large"}' } },
];

/** A wallet and the one request that it is trying to buy. */
export class Shopper {
  readonly stack: TestStack;
  readonly server: Server;
  readonly buyer: Buyer;
  readonly url: string;
  readonly init: RequestInit;

  static async create(
    stack: TestStack,
    server: Server,
    path: string,
    init: RequestInit = {},
    wallet?: BuyerOptions,
  ): Promise<Shopper> {
    return new Shopper(stack, server, await stack.buyer(wallet), server.url(path), init);
  }

  constructor(stack: TestStack, server: Server, buyer: Buyer, url: string, init: RequestInit) {
    this.stack = stack;
    this.server = server;
    this.buyer = buyer;
    this.url = url;
    this.init = init;
  }

  /** Selects this wallet's calls to the origin. */
  readonly atOrigin = ({ headers }: OriginCall): boolean => this.#is(headers["x402-payer"]);
  readonly atVerify = (call: FacilitatorCall): boolean =>
    call.name === "verify" && this.#is(call.payer);
  readonly atSettle = (call: FacilitatorCall): boolean =>
    call.name === "settle" && this.#is(call.payer);

  get runs(): OriginCall[] {
    return this.stack.origin.callsTo(this.atOrigin);
  }

  /** Asks with the unmodified `@x402/fetch`, which signs a new nonce every time. */
  buy(changes: RequestInit = {}): Promise<Response> {
    return this.buyer.fetch(this.url, { ...this.init, ...changes });
  }

  sign(options: SignOptions = {}): Promise<Payment> {
    return this.buyer.sign(this.url, { ...this.init, ...options });
  }

  /** Sends a payment on a connection that can be reset. */
  open(payment: Payment): RawRequest {
    const { method, body, headers } = payment.init;
    return openRaw(payment.url, {
      method,
      body: body as string | undefined,
      headers: { ...Object.fromEntries(new Headers(headers)), ...payment.headers },
    });
  }

  /** This wallet's first payment, as a stranger can rebuild it from the chain. */
  async asSeenOnChain(): Promise<Payment> {
    const [charge] = await this.buyer.charges();
    assert.ok(charge, "nothing is on chain");
    return Payment.fromChain(this.stack.chain, charge.transaction, this.url, this.init);
  }

  /** Asserts how many transfers the chain has from this wallet, and how often the origin ran. */
  async assertTotals(expected: { charges: number; runs: number }): Promise<void> {
    const charges = (await this.buyer.charges()).length;
    assert.deepEqual({ charges, runs: this.runs.length }, expected);
  }

  /** Asserts that a response's receipt names this wallet's first transfer. */
  async assertOnFirstCharge(response: Response): Promise<void> {
    const [charge] = await this.buyer.charges();
    assert.ok(charge, "nothing is on chain");
    assert.equal(receiptOf(response)?.transaction, charge.transaction);
  }

  /** Waits until this wallet's rows in the ledger have these delivery states, in any order. */
  async ledgerShows(...expected: string[]): Promise<void> {
    await eventually(async () => {
      const path = `/__x402/ledger?payer=${this.buyer.address}`;
      const page = await (await this.server.fetch(path, this.stack.admin)).json();
      const { payments } = page as { payments: { delivery: string }[] };
      assert.deepEqual(payments.map(({ delivery }) => delivery).sort(), expected.sort());
    }, 90_000);
  }

  /** Waits until the Worker is done with `count` of this wallet's paid requests. */
  async finished(count = 1): Promise<void> {
    const isOwn = ({ event, payer }: Record<string, unknown>): boolean =>
      event === "payment" && this.#is(payer);
    await eventually(() => this.server.events.filter(isOwn).length >= count);
  }

  #is(address: unknown): boolean {
    return String(address).toLowerCase() === this.buyer.address.toLowerCase();
  }
}

export async function assertRefusal(response: Response, status: number, code: string) {
  const body = await response.text();
  assert.equal(response.status, status, body);
  assert.equal(JSON.parse(body).code, code);
}

/** Asserts a 200 from the sample origin, and returns the number of the run that made it. */
export async function servedRun(response: Response): Promise<number> {
  const body = await response.text();
  assert.equal(response.status, 200, body);
  return JSON.parse(body).run;
}

/** Repeats a request for as long as the answer has a `Retry-After`. */
export function untilDecided(send: () => Promise<Response>): Promise<Response> {
  return eventually(async () => {
    const response = await send();
    const pause = response.headers.get("retry-after");
    if (pause === null) return response;
    const body = await response.text();
    await sleep(1000 * Number(pause));
    assert.fail(body);
  }, 90_000);
}

/** Fails a claim that hangs, so that the others are still reported. */
async function overdue(): Promise<never> {
  await sleep(180_000, undefined, { ref: false });
  throw new Error("the claim did not end");
}

type Claim = [name: string, check: () => Promise<void>];

/**
 * Checks claims at the same time, each with a wallet of its own. They are reported afterwards,
 * because the start of a subtest resets the stack.
 */
export async function reportClaims(
  parent: TestContext,
  claims: Claim[],
  width?: number,
): Promise<void> {
  const outcomes: Promise<void>[] = [];
  const check = async (index: number): Promise<void> => {
    outcomes[index] = Promise.race([claims[index]?.[1](), overdue()]);
    await outcomes[index].catch(() => {});
  };
  await inParallel(claims.length, check, width);
  for (const [index, [name]] of claims.entries()) await parent.test(name, () => outcomes[index]);
}

/** A test that is made of such claims. */
export function sideBySide(
  name: string,
  declare: (claim: (...claim: Claim) => void) => void,
): void {
  test(name, (parent) => {
    const claims: Claim[] = [];
    declare((...claim) => claims.push(claim));
    return reportClaims(parent, claims, 10);
  });
}
