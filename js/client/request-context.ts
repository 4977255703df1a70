// The buyer's side of the `request-context` extension: see docs/request-context.md.
import type {
  PaymentPayloadContext,
  PaymentPayloadResult,
  PaymentRequired,
  PaymentRequirements,
} from "@x402/core/types";
import type { ClientEvmSigner } from "@x402/evm";
import { ExactEvmScheme } from "@x402/evm/exact/client";
import { toHex } from "./bytes.ts";

const EXTENSION = "request-context";
const TAG = "x402ctx1";

export interface RequestContext {
  method: string;
  url: string;
  body?: Uint8Array<ArrayBuffer>;
}

/** The official client hands a scheme nothing of the request, but does hand on this object. */
const requestOfExtensions = new WeakMap<object, RequestContext>();

/** Says which request a challenge was the answer to. */
export function noteRequest({ extensions }: PaymentRequired, request: RequestContext): void {
  if (extensions?.[EXTENSION]) requestOfExtensions.set(extensions, request);
}

/** The nonce that commits to a request. `amount` is in atomic units, and `salt` has 32 bytes. */
export async function requestNonce(
  request: RequestContext,
  amount: string,
  salt: Uint8Array,
): Promise<`0x${string}`> {
  const url = new URL(request.url);
  url.hash = "";
  const bodyDigest = toHex(await sha256(request.body ?? new Uint8Array()));
  const digest = await sha256(utf8([request.method, url, bodyDigest, BigInt(amount)].join("\n")));
  const commitment = await sha256(Uint8Array.of(...digest, ...salt));
  return `0x${toHex(Uint8Array.of(...utf8(TAG), ...commitment).subarray(0, 32))}`;
}

/**
 * The official `exact` scheme. Under `payingFetch`, and where the seller advertises the extension,
 * its nonce commits to the request, so that the payment can buy nothing else.
 */
export class RequestBoundScheme extends ExactEvmScheme {
  readonly #signer: ClientEvmSigner;

  constructor(...args: ConstructorParameters<typeof ExactEvmScheme>) {
    super(...args);
    [this.#signer] = args;
  }

  override async createPaymentPayload(
    version: number,
    requirements: PaymentRequirements,
    context?: PaymentPayloadContext,
  ): Promise<PaymentPayloadResult> {
    const request = context?.extensions && requestOfExtensions.get(context.extensions);
    const isEip3009 = (requirements.extra?.assetTransferMethod ?? "eip3009") === "eip3009";
    if (!request || !isEip3009) return super.createPaymentPayload(version, requirements, context);

    const salt = crypto.getRandomValues(new Uint8Array(32));
    const nonce = await requestNonce(request, requirements.amount, salt);
    // The official scheme picks its own nonce, so ours goes in on the way to the signer.
    const scheme = new ExactEvmScheme({
      address: this.#signer.address,
      signTypedData: (data) =>
        this.#signer.signTypedData({ ...data, message: { ...data.message, nonce } }),
    });
    const { payload, ...rest } = await scheme.createPaymentPayload(version, requirements, context);
    return {
      ...rest,
      payload: { ...payload, authorization: { ...(payload.authorization as object), nonce } },
      extensions: { [EXTENSION]: { info: { salt: `0x${toHex(salt)}` } } },
    };
  }
}

/** Whether a payment's nonce commits to one request. */
export function isRequestBound({ payload }: { payload: { authorization?: unknown } }): boolean {
  const nonce = (payload.authorization as { nonce?: string } | undefined)?.nonce;
  return nonce?.startsWith(`0x${toHex(utf8(TAG))}`) ?? false;
}

async function sha256(bytes: Uint8Array<ArrayBuffer>): Promise<Uint8Array> {
  return new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
}

function utf8(text: string): Uint8Array<ArrayBuffer> {
  return new TextEncoder().encode(text);
}
