// One thing that a buyer wants, and all that the buyer and the origin saw of it.
import { setTimeout as sleep } from "node:timers/promises";
import { wrapFetchWithPayment } from "@x402/fetch";
import type { Buyer } from "../../dev/buyer/buyer.ts";
import { decodeHeader, type Envelope, receiptOf } from "../../dev/buyer/payment.ts";
import { inParallel } from "../../dev/many.ts";
import type { Shop } from "./shop.ts";

export interface Habit {
  /** A stock client signs a new payment for each retry. */
  retries: "new payment" | "same payment" | "never";
  hasKey?: boolean;
  /** Sends each payment this many times at once. */
  copies?: number;
  /** Asks again after a complete response, as if it had been lost. */
  losesResponse?: boolean;
}

/** What came back for one request with a payment. */
export interface Answer {
  nonce: string;
  /** 0 if the connection broke. */
  status: number;
  code?: string;
  /** The transaction in the receipt. */
  transaction?: string;
  /** The chain's height when paid content arrived, if any did. */
  contentAtBlock?: number;
  complete: boolean;
}

/** The origin's paid content begins with this. */
export const GOODS = "goods ";

const MAX_ATTEMPTS = 40;
const PAUSE_MS = 2000;
const DEADLINE_MS = 60_000;

export class Purchase {
  readonly index: number;
  readonly buyer: Buyer;
  readonly habit: Habit;
  readonly method: "GET" | "POST";
  /** Each payment header that was sent, by its nonce. */
  readonly payments = new Map<string, string>();
  readonly answers: Answer[] = [];
  originRuns = 0;
  failedRuns = 0;
  /** How many of its attempts ran into a kill. */
  crashes = 0;
  redemptions = 0;
  readonly #shop: Shop;

  constructor(shop: Shop, index: number, buyer: Buyer, habit: Habit, method: "GET" | "POST") {
    this.#shop = shop;
    this.index = index;
    this.buyer = buyer;
    this.habit = habit;
    this.method = method;
  }

  get isDone(): boolean {
    const responses = this.answers.filter(({ complete }) => complete).length;
    // A buyer who only pretends to have lost a response may ask too late, or after a crash.
    const isGone = ({ code }: Answer): boolean => code === "replay-expired";
    return responses > (this.habit.losesResponse ? 1 : 0) || this.answers.some(isGone);
  }

  /** Pays with the unmodified official client. */
  async pay(): Promise<void> {
    const transport: typeof fetch = async (input, init) => {
      const request = new Request(input, init);
      const header = request.headers.get("payment-signature");
      if (!header) return fetch(request, { signal: AbortSignal.timeout(DEADLINE_MS) });
      await inParallel(this.habit.copies ?? 1, () => this.#send(header));
      return new Response();
    };
    await this.#shop.open;
    // Only the unpaid request can throw, and the next attempt repeats it.
    await wrapFetchWithPayment(transport, this.buyer.client)(this.#request()).catch(() => {});
  }

  async retry(): Promise<void> {
    for (let attempt = 1; attempt < MAX_ATTEMPTS && !this.isDone; attempt++) {
      const last = this.answers.at(-1);
      if (last && this.habit.retries === "never") return;
      if (!last?.complete) await sleep(PAUSE_MS);
      const canResend = last && last.status !== 402 && this.habit.retries === "same payment";
      await (canResend ? this.#resend(last.nonce) : this.pay());
    }
  }

  /** Collects what the ledger says is owed for a payment. */
  redeem(nonce: string): Promise<void> {
    this.redemptions += 1;
    return this.#resend(nonce);
  }

  async #resend(nonce: string): Promise<void> {
    await this.#shop.open;
    await this.#send(String(this.payments.get(nonce)));
  }

  #request(headers: Record<string, string> = {}): Request {
    return new Request(this.#shop.server.url(`/goods/${this.index}`), {
      method: this.method,
      body: this.method === "POST" ? `order ${this.index}` : undefined,
      headers: this.habit.hasKey ? { ...headers, "idempotency-key": `key-${this.index}` } : headers,
    });
  }

  async #send(header: string): Promise<void> {
    const { nonce } = decodeHeader<Envelope>(header).payload.authorization;
    this.payments.set(nonce, header);
    this.#shop.byNonce.set(nonce, this);
    const killsBefore = this.#shop.kills;
    const answer: Answer = { nonce, status: 0, complete: false };
    let body = "";
    try {
      const request = this.#request({ "payment-signature": header });
      const response = await fetch(request, { signal: AbortSignal.timeout(DEADLINE_MS) });
      answer.transaction = receiptOf(response)?.transaction;
      for await (const chunk of response.body ?? []) body += Buffer.from(chunk);
      answer.status = response.status;
      answer.code = /"code":"([^"]*)"/.exec(body)?.[1];
    } catch {
      // The status stays 0.
    }
    if (body.includes(GOODS)) {
      answer.contentAtBlock = Number(await this.#shop.stack.chain.rpc("eth_blockNumber"));
      answer.complete = answer.status === 200 && body === `${GOODS}${this.index}.`;
    }
    if (this.#shop.kills > killsBefore || this.#shop.isDown) this.crashes += 1;
    this.answers.push(answer);
  }
}
