// The official middleware. `withGuard` is the only line that is ours.
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";
import type { SlotNamespace } from "x402-edge-guard";
import { withGuard } from "x402-edge-guard/adapter";

interface Env {
  SLOTS: SlotNamespace;
  PAY_TO: string;
  FACILITATOR_URL: string;
}

function createApp(env: Env): Hono {
  const network = "eip155:84532";
  const facilitator = new HTTPFacilitatorClient({ url: env.FACILITATOR_URL });
  const server = new x402ResourceServer(facilitator).register(network, new ExactEvmScheme());
  withGuard(server, env.SLOTS);

  const accepts = { scheme: "exact", network, payTo: env.PAY_TO, price: "$0.01" } as const;
  return new Hono()
    .use(paymentMiddleware({ "GET /fortune": { accepts } }, server))
    .get("/fortune", (context) => context.json({ fortune: crypto.randomUUID() }));
}

let app: Hono | undefined;

export default {
  fetch(request: Request, env: Env): Response | Promise<Response> {
    app ??= createApp(env);
    return app.fetch(request);
  },
};
