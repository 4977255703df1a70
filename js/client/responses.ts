// What a guarded Worker sends. The tests check each value here against the paywall's own.

export interface Denial {
  status: "denied";
  code: string;
  message: string;
  /** The status that the paywall gives this code. */
  httpStatus: number;
  /** Seconds, if the same request may succeed later. */
  retryAfter?: number;
  /** What was thrown, for your log and never for the buyer. */
  cause?: unknown;
}

/** For every response on a priced path. */
export const CACHE_HEADERS: Readonly<Record<string, string>> = Object.freeze({
  "cache-control": "no-store, private",
  vary: "Payment-Signature, X-Payment, X402-Pass, Cookie",
});

/** Several caches obey a header of their own ahead of `Cache-Control`. */
const INSTRUCTS_CACHES =
  /cache-control$|^(surrogate-control|edge-control|x-accel-expires|expires)$/;

/** The denials that the slot cannot give itself. */
export const OWN_DENIALS = {
  "unsupported-payment": [402, "The guard takes only the exact scheme with EIP-3009."],
  "valid-too-long": [402, "The authorization lives longer than maxTimeoutSeconds allows."],
  "nonce-already-reserved": [409, "The hold on this payment was lost."],
  "origin-failed": [502, "The payment was settled, and the delivery failed."],
  "settle-failed": [503, "The payment could not be settled."],
  "settlement-unknown": [503, "It is not known yet whether the payment went through."],
  "not-final": [503, "The transfer has not reached the confirmation depth."],
  "store-unavailable": [503, "The seller's payment store is not working."],
} as const;

export function denial(code: keyof typeof OWN_DENIALS, cause?: unknown): Denial {
  const [httpStatus, message] = OWN_DENIALS[code];
  const retryAfter = httpStatus === 503 ? 2 : undefined;
  return { status: "denied", code, message, httpStatus, retryAfter, cause };
}

/** The same response, which no cache may keep. */
export function uncacheable(response: Response): Response {
  const copy = new Response(response.body, response);
  for (const name of [...copy.headers.keys()]) {
    if (INSTRUCTS_CACHES.test(name)) copy.headers.delete(name);
  }
  for (const [name, value] of Object.entries(CACHE_HEADERS)) copy.headers.append(name, value);
  return copy;
}

/** The refusal as the paywall would send it, less a 402's offer. */
export function refuse({ code, message, httpStatus, retryAfter }: Denial): Response {
  const headers = new Headers(CACHE_HEADERS);
  if (retryAfter) headers.set("retry-after", String(retryAfter));
  return Response.json({ code, message }, { status: httpStatus, headers });
}
