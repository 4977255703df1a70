// The official middleware in both flows. `GUARD` is "on", "off" or "broken".
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";
import { withGuard } from "../../../js/client/adapter.ts";
import type { SlotNamespace } from "../../../js/client/index.ts";

type Env = Record<"GUARD" | "PAY_TO" | "ORIGIN_URL" | "FACILITATOR_URL", string> & {
  SLOTS: SlotNamespace;
};

function createApp(env: Env): Hono {
  const network = "eip155:84532";
  const facilitator = new HTTPFacilitatorClient({ url: env.FACILITATOR_URL });
  const server = new x402ResourceServer(facilitator).register(network, new ExactEvmScheme());
  if (env.GUARD === "on") withGuard(server, env.SLOTS, { timeoutMs: 60_000 });
  if (env.GUARD === "broken") withGuard(server, {} as SlotNamespace);

  const accepts = { scheme: "exact", network, payTo: env.PAY_TO, price: "$0.01" } as const;
  const routes = {
    "/authorization": { accepts },
    "/upfront": { accepts: { ...accepts, extra: { paymentFlow: "upfront" } } },
  };
  return new Hono().use(paymentMiddleware(routes, server)).all("*", async ({ req }) => {
    const response = await fetch(env.ORIGIN_URL + req.path);
    return new Response(response.body, response);
  });
}

let app: Hono | undefined;

export default {
  fetch(request: Request, env: Env): Response | Promise<Response> {
    app ??= createApp(env);
    return app.fetch(request);
  },
};
