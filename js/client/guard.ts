// Calls the slot's public operations. The slot decides; a slot that throws or hangs denies.
import { fromBase64, toBase64 } from "./bytes.ts";
import { type Payment, type Submission, slotName } from "./payment.ts";
import { type Delivered, protect, type Steps } from "./protect.ts";
import { type Denial, denial } from "./responses.ts";

/** A Durable Object binding to the `PaymentSlot` class. */
export interface SlotNamespace {
  getByName(name: string): {
    fetch(url: string, init: { method: string; body: string }): Promise<Pick<Response, "json">>;
  };
}

export interface GuardOptions {
  /** How long an operation may take before it denies. Default: 10,000. */
  timeoutMs?: number;
}

/** What the slot knows of a payment that has not been verified yet. */
export type Replay =
  /** Send this. */
  | { status: "replayed"; response: Response }
  /** It is this buyer's, and was submitted but not delivered: go on with this, unverified. */
  | { status: "undelivered"; payment: Payment }
  /** Verify it. */
  | { status: "unused" }
  | Denial;

interface StoredResponse {
  status: number;
  headers: [string, string][];
  body: string;
}

type Resumed = "paid" | "unknown";
type NotHeld = { status: "not-held" };

/** What each operation answers when it does not deny. */
interface Answers {
  reserve: { status: "reserved"; token: string; resumed?: Resumed };
  renew: { status: "renewed" } | NotHeld;
  submit: { status: "submitted"; paymentId: string } | NotHeld;
  complete: { status: "completed"; stored: boolean } | NotHeld;
  release: { status: "released" } | NotHeld;
  replay:
    | { status: "replayed"; response: StoredResponse }
    | { status: "undelivered" }
    | { status: "unused" };
}

type Call = <Name extends keyof Answers>(
  name: Name,
  body: object,
) => Promise<Answers[Name] | Denial>;

/** The slot keeps no larger body. */
const MAX_STORED_BYTES = 1 << 20;

export class Guard {
  readonly #slots: SlotNamespace;
  readonly #timeoutMs: number;

  constructor(slots: SlotNamespace, { timeoutMs = 10_000 }: GuardOptions = {}) {
    this.#slots = slots;
    this.#timeoutMs = timeoutMs;
  }

  /** Takes a payment that you have verified. With no lease, the hold lasts until it expires. */
  async reserve(payment: Payment, options: { leaseSeconds?: number } = {}): Promise<Hold | Denial> {
    const { network, asset, payer, nonce, resource, expiresAt, secret, resumeOnly } = payment;
    const call = this.#caller(payment);
    const answer = await call("reserve", {
      ...{ network, asset, payer, nonce, resource, secret, resumeOnly },
      expiresAt: typeof expiresAt === "bigint" ? String(expiresAt) : expiresAt,
      attempt: crypto.randomUUID(),
      leaseSeconds: options.leaseSeconds,
    });
    if (answer.status === "reserved") return new Hold(call, answer.token, answer.resumed);
    return answer.status === "denied" ? answer : denial("store-unavailable", answer);
  }

  /** Reserves, settles, confirms and delivers a verified payment: in that order, and once. */
  async protect<T>(payment: Payment, steps: Steps<T>): Promise<Delivered<T> | Denial> {
    const hold = await this.reserve(payment);
    return hold.status === "reserved" ? protect(hold, steps) : hold;
  }

  /** Ask before verifying, since a settled payment no longer verifies. */
  async replay(payment: Payment): Promise<Replay> {
    const { resource, secret } = payment;
    const answer = await this.#caller(payment)("replay", { resource, secret });
    if (answer.status === "undelivered") {
      return { status: "undelivered", payment: { ...payment, resumeOnly: true } };
    }
    if (answer.status !== "replayed") return answer;
    const { body, ...head } = answer.response;
    return { status: "replayed", response: new Response(body ? fromBase64(body) : null, head) };
  }

  #caller(payment: Payment): Call {
    const slot = slotName(payment);
    return async <Name extends keyof Answers>(name: Name, body: object) => {
      // A fresh stub each time, since one that has thrown may stay broken.
      const send = async (): Promise<Answers[Name] | Denial> => {
        const init = { method: "POST", body: JSON.stringify(body) };
        const response = await this.#slots.getByName(slot).fetch(`http://slot/v1/${name}`, init);
        const answer = (await response.json()) as Answers[Name] | Denial;
        if (typeof answer.status !== "string") throw new Error("that was no slot's answer");
        return answer;
      };
      // A deploy breaks the calls in flight, and every operation can be repeated.
      return within(this.#timeoutMs, send().catch(send)).catch((cause) =>
        denial("store-unavailable", cause),
      );
    };
  }
}

/** The exclusive right to one payment. Letting go of it keeps the payment reserved. */
export class Hold {
  readonly status = "reserved";
  /** Present if the payment was submitted under an earlier hold: what the chain has shown. */
  readonly resumed: Resumed | undefined;
  readonly #call: Call;
  readonly #token: string;

  constructor(call: Call, token: string, resumed?: Resumed) {
    this.#call = call;
    this.#token = token;
    this.resumed = resumed;
  }

  /** Lets the payment be tried again, for the same resource. */
  release(): Promise<Answers["release"] | Denial> {
    return this.#call("release", { token: this.#token });
  }

  /** Makes the hold end `leaseSeconds` from now. */
  renew(leaseSeconds: number): Promise<Answers["renew"] | Denial> {
    return this.#call("renew", { token: this.#token, leaseSeconds });
  }

  /** Call it before settling: the payment gets a ledger row, and from now on needs its secret. */
  submit(payment: Submission): Promise<Answers["submit"] | Denial> {
    return this.#call("submit", { token: this.#token, payment });
  }

  /** Call it before the response leaves. It reads `response`, so pass a clone. */
  async complete(
    delivery: { transaction?: string; response?: Response; replaySeconds?: number } = {},
  ): Promise<Answers["complete"] | Denial> {
    const response = delivery.response && (await copyOf(delivery.response).catch(() => undefined));
    return this.#call("complete", { ...delivery, token: this.#token, response });
  }
}

/** Nothing, if the body is too large to keep. */
async function copyOf({ status, headers, body }: Response): Promise<StoredResponse | undefined> {
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  const reader = body?.getReader();
  for (let length = 0; reader; ) {
    const { done, value } = await reader.read();
    if (done) break;
    length += value.length;
    // Not awaited: cancelling one half of a clone waits for the other.
    if (length > MAX_STORED_BYTES) return void reader.cancel().catch(() => {});
    chunks.push(value);
  }
  const bytes = new Uint8Array(await new Blob(chunks).arrayBuffer());
  return { status, headers: [...headers], body: toBase64(bytes) };
}

function within<T>(limitMs: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer in ${limitMs} ms`)), limitMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
