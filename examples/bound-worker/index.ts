// A Worker that verifies and settles by itself, and takes only the guard from the paywall.
import { decodePaymentSignatureHeader, encodePaymentRequiredHeader } from "@x402/core/http";
import { HTTPFacilitatorClient } from "@x402/core/server";
import type { PaymentPayload, PaymentRequirements } from "@x402/core/types";
import { CACHE_HEADERS, Guard, paymentOf, refuse, type SlotNamespace } from "x402-edge-guard";

interface Env {
  SLOTS: SlotNamespace;
  PAY_TO: string;
  FACILITATOR_URL: string;
}

interface Context {
  waitUntil(work: Promise<unknown>): void;
}

export default {
  async fetch(request: Request, env: Env, ctx: Context): Promise<Response> {
    const offer: PaymentRequirements = {
      scheme: "exact",
      network: "eip155:84532",
      asset: "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
      amount: "10000",
      payTo: env.PAY_TO,
      maxTimeoutSeconds: 300,
      extra: { name: "USDC", version: "2" },
    };
    const sent = decode(request.headers.get("payment-signature"));
    if (!sent) return challenge(request, offer);
    const payment = paymentOf(sent, offer, request.url);
    if ("code" in payment) return refuse(payment);

    const guard = new Guard(env.SLOTS);
    const known = await guard.replay(payment);
    if (known.status === "replayed") return known.response;
    if (known.status === "denied") return refuse(known);

    const facilitator = new HTTPFacilitatorClient({ url: env.FACILITATOR_URL });
    // The facilitator has no use for the retry secret.
    const forwarded = { ...sent, extensions: undefined };
    if (known.status === "unused" && !(await facilitator.verify(forwarded, offer)).isValid) {
      return challenge(request, offer);
    }

    const sale = guard.protect(known.status === "undelivered" ? known.payment : payment, {
      ledger: { authorization: payment.authorization, route: "/fortune", method: request.method },
      async settle() {
        const { success, transaction } = await facilitator.settle(forwarded, offer);
        return success ? { status: "settled", transaction } : { status: "unknown" };
      },
      // This takes the facilitator's word. To check it, read the receipt from your own node.
      confirm: () => true,
      deliver: () => Response.json({ fortune: crypto.randomUUID() }, { headers: CACHE_HEADERS }),
      keep: (response) => response.clone() as Response,
    });
    // The sale goes on if the buyer hangs up, so that a retry finds its response.
    ctx.waitUntil(sale);
    const result = await sale;
    return result.status === "delivered" ? result.value : refuse(result);
  },
};

function decode(header: string | null): PaymentPayload | undefined {
  try {
    return header ? decodePaymentSignatureHeader(header) : undefined;
  } catch {
    return undefined;
  }
}

function challenge({ url }: Request, offer: PaymentRequirements): Response {
  const required = encodePaymentRequiredHeader({
    x402Version: 2,
    resource: { url },
    accepts: [offer],
    // Clients echo this, and it never goes on chain.
    extensions: { "retry-secret": { info: { token: crypto.randomUUID() } } },
  });
  const headers = { ...CACHE_HEADERS, "payment-required": required };
  return Response.json({}, { status: 402, headers });
}
