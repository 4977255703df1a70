// Sends one paid request until it has an answer. It is always the same payment, so it pays once.
import { type Hop, withBody } from "./hop.ts";

export interface ResendOptions {
  /** How long one attempt may stay silent. Default: 120,000. */
  timeoutMs?: number;
  /** How long to keep resending. Default: 300,000. */
  retryForMs?: number;
  /** Return at the headers. A body that then breaks off is not asked for again. */
  stream?: boolean;
}

export type Send = (hop: Hop, signal: AbortSignal) => Promise<Response>;

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 8_000;

/** Gives the last answer if time runs out, and throws if the last attempt had none. */
export async function resend(
  send: Send,
  hop: Hop,
  signal: AbortSignal,
  options: ResendOptions,
): Promise<Response> {
  const giveUpAt = Date.now() + (options.retryForMs ?? 300_000);
  for (let backOffMs = FIRST_PAUSE_MS; ; backOffMs = Math.min(backOffMs * 2, LONGEST_PAUSE_MS)) {
    let pauseMs = backOffMs;
    try {
      const response = await attempt(send, hop, signal, options);
      if (!isWorthResending(response)) return response;
      pauseMs = Math.max(retryAfterMs(response) || backOffMs, FIRST_PAUSE_MS);
      if (Date.now() + pauseMs > giveUpAt) return response;
      await response.body?.cancel();
    } catch (error) {
      if (signal.aborted || Date.now() + pauseMs > giveUpAt) throw error;
    }
    await sleep(pauseMs, signal);
  }
}

/** A 409 with no `Retry-After` is final: the payment is bound elsewhere, or it is a replay. */
function isWorthResending({ status, headers }: Response): boolean {
  return status === 503 || ([409, 429].includes(status) && headers.has("retry-after"));
}

/** Not a number if the header is absent or unreadable. */
function retryAfterMs({ headers }: Response): number {
  const value = headers.get("retry-after") ?? "";
  return /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
}

async function attempt(
  send: Send,
  hop: Hop,
  signal: AbortSignal,
  { timeoutMs = 120_000, stream }: ResendOptions,
): Promise<Response> {
  const silence = new AbortController();
  const watch = (): ReturnType<typeof setTimeout> =>
    setTimeout(() => silence.abort(new Error(`silent for ${timeoutMs} ms`)), timeoutMs);
  let timer = watch();
  try {
    const response = await send(hop, AbortSignal.any([signal, silence.signal]));
    const isEndless = response.headers.get("content-type")?.startsWith("text/event-stream");
    const reader = stream || isEndless ? undefined : response.body?.getReader();
    if (!reader) return response;

    const chunks: Uint8Array<ArrayBuffer>[] = [];
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      chunks.push(read.value);
      clearTimeout(timer);
      timer = watch();
    }
    return withBody(response, chunks.length > 0 ? new Blob(chunks) : null);
  } finally {
    clearTimeout(timer);
  }
}

function sleep(durationMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal.reason);
    };
    const timer = setTimeout(() => {
      signal.removeEventListener("abort", abort);
      resolve();
    }, durationMs);
    signal.addEventListener("abort", abort, { once: true });
  });
}
