// A signed payment that can be kept, changed and sent again, which no stock client does.
import type { PaymentRequired, PaymentRequirements, SettleResponse } from "@x402/core/types";
import { EVM_NETWORK_CHAIN_ID_MAP } from "@x402/evm/v1";
import type { Hex } from "viem";
import {
  type Authorization,
  fromCalldata,
  type SignedAuthorization,
} from "../chain/authorization.ts";
import type { Chain } from "../chain/chain.ts";

/** The JSON in a payment header. */
export interface Envelope extends Partial<Pick<PaymentRequired, "resource" | "extensions">> {
  x402Version: number;
  payload: SignedAuthorization;
  accepted?: PaymentRequirements;
  scheme?: string;
  network?: string;
}

export function encodeHeader(json: unknown): string {
  return Buffer.from(JSON.stringify(json)).toString("base64");
}

export function decodeHeader<Json>(header: string): Json {
  return JSON.parse(Buffer.from(header, "base64").toString());
}

/** The v2 challenge on a 402. */
export function challengeOf(response: Response): PaymentRequired {
  const header = response.headers.get("payment-required");
  if (!header) throw new Error(`no challenge on the ${response.status} from ${response.url}`);
  return decodeHeader(header);
}

/** The receipt on a response, in either version. */
export function receiptOf({ headers }: Response): SettleResponse | undefined {
  const header = headers.get("payment-response") ?? headers.get("x-payment-response");
  return header ? decodeHeader(header) : undefined;
}

/** Sends the request unpaid, for its challenge. */
export async function fetchChallenge(url: string, init?: RequestInit): Promise<PaymentRequired> {
  const response = await fetch(url, { redirect: "manual", ...init });
  const body = await response.text();
  if (response.status !== 402) throw new Error(`${url} answered ${response.status}: ${body}`);
  return challengeOf(response);
}

export function offerOn(chain: Chain, { accepts }: PaymentRequired): PaymentRequirements {
  const offer = accepts.find(({ network }) => network === chain.network);
  if (!offer) throw new Error(`the challenge offers nothing on ${chain.network}`);
  return offer;
}

export class Payment implements SignedAuthorization {
  readonly envelope: Envelope;
  /** The request that it was signed for. */
  readonly url: string;
  readonly init: RequestInit;

  constructor(envelope: Envelope, url: string, init: RequestInit = {}) {
    this.envelope = envelope;
    this.url = url;
    this.init = init;
  }

  /** What anyone can rebuild from a settlement's calldata and a 402 of their own. */
  static async fromChain(
    chain: Chain,
    hash: Hex,
    url: string,
    init?: RequestInit,
  ): Promise<Payment> {
    const payload = fromCalldata((await chain.client.getTransaction({ hash })).input);
    const challenge = await fetchChallenge(url, init);
    const { resource, extensions } = challenge;
    const accepted = offerOn(chain, challenge);
    return new Payment({ x402Version: 2, payload, resource, accepted, extensions }, url, init);
  }

  get authorization(): Authorization {
    return this.envelope.payload.authorization;
  }

  get signature(): Hex {
    return this.envelope.payload.signature;
  }

  get header(): string {
    return encodeHeader(this.envelope);
  }

  get headers(): Record<string, string> {
    return { [this.envelope.x402Version === 1 ? "x-payment" : "payment-signature"]: this.header };
  }

  /** Sends the request that it was signed for, with any changes. Redirects are not followed. */
  send({ url = this.url, ...changes }: RequestInit & { url?: string } = {}): Promise<Response> {
    const headers = Object.fromEntries(
      [this.init.headers, this.headers, changes.headers].flatMap((each) => [...new Headers(each)]),
    );
    return fetch(new URL(url, this.url), { redirect: "manual", ...this.init, ...changes, headers });
  }

  /** A copy that `change` has altered, after signing. */
  edit(change: (envelope: Envelope) => void): Payment {
    const envelope = structuredClone(this.envelope);
    change(envelope);
    return new Payment(envelope, this.url, this.init);
  }

  /** The same authorization in a v1 envelope. */
  asV1(): Payment {
    const { payload, accepted } = this.envelope;
    const names = Object.entries(EVM_NETWORK_CHAIN_ID_MAP);
    const network = names.find(([, id]) => `eip155:${id}` === accepted?.network)?.[0];
    return new Payment({ x402Version: 1, scheme: "exact", network, payload }, this.url, this.init);
  }
}
