import { type Denial, denial } from "./responses.ts";

/** A payment, and what it is being used for. */
export interface Payment {
  /** A CAIP-2 id, such as `eip155:8453`. */
  network: string;
  asset: string;
  payer: string;
  nonce: string;
  /** The URL that you serve, never the payment's own `resource`, which is unsigned. */
  resource: string;
  /** The authorization's `validBefore`, in Unix seconds. */
  expiresAt: number | string | bigint;
  /** The retry secret. Only who shows it again gets a replay, or resumes a submitted payment. */
  secret?: string;
  /** It was not verified, so it may only continue a purchase that was submitted. */
  resumeOnly?: boolean;
}

/** An x402 payment's `payload.authorization`. */
export interface Authorization {
  from: string;
  to: string;
  value: string;
  validAfter: string;
  validBefore: string;
  nonce: string;
}

/** An authorization that is about to be settled, and what its ledger row should say. */
export interface Submission {
  authorization: Omit<Authorization, "from" | "nonce">;
  /** With `symbol` and `decimals`, needed only for a token that is not built in. */
  domain?: { name: string; version: string };
  symbol?: string;
  decimals?: number;
  route?: string;
  method?: string;
}

interface Requirements {
  scheme: string;
  network: string;
  asset: string;
  maxTimeoutSeconds: number;
}

/** How far a buyer's clock may run ahead of ours. */
const CLOCK_SLACK_SECONDS = 120;

/** Reads a decoded x402 payment. `requirements` are your own, not the buyer's copy. */
export function paymentOf(
  { payload, extensions }: { payload: object; extensions?: object },
  { scheme, network, asset, maxTimeoutSeconds }: Requirements,
  resource: string,
): (Payment & { authorization: Authorization }) | Denial {
  const { authorization } = (payload ?? {}) as { authorization?: Authorization };
  // With both, a facilitator checks only the Permit2 half, so the other could name any slot.
  if (scheme !== "exact" || !authorization || "permit2Authorization" in payload) {
    return denial("unsupported-payment");
  }
  const echoed = (extensions ?? {}) as Record<string, { info?: { token?: string } } | undefined>;
  const { from: payer, nonce, validBefore: expiresAt } = authorization;
  // Facilitators do not check this, and the slot is kept for as long as the payment lives.
  if (Number(expiresAt) > Date.now() / 1000 + maxTimeoutSeconds + CLOCK_SLACK_SECONDS) {
    return denial("valid-too-long");
  }
  const secret = echoed["retry-secret"]?.info?.token;
  return { network, asset, payer, nonce, resource, expiresAt, secret, authorization };
}

/** The slot refuses a call that comes under any other name, so a mistake here only denies. */
export function slotName({ network, asset, payer, nonce }: Payment): string {
  const plain = (text: string): string => String(text).trim().toLowerCase();
  const hex = (text: string): string => plain(text).replace(/^(0x)?/, "0x");
  return [plain(network), hex(asset), hex(payer), hex(nonce)].join("/");
}
