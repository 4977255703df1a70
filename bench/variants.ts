// The Workers that are compared.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bundleWorker, OFFICIAL_WORKER } from "../dev/bundle.ts";
import { BUILD_DIR } from "../dev/paths.ts";
import { LocalD1 } from "./local-d1.ts";
import { startWorkerd, type Workerd } from "./workerd.ts";

export interface Variant {
  name: string;
  start(vars: Record<string, string>): Promise<Workerd>;
}

export const official: Variant = {
  name: "@x402/hono",
  async start(vars) {
    return startWorkerd({ modules: { "index.js": await bundleWorker(OFFICIAL_WORKER) }, vars });
  },
};

export const ours: Variant = {
  name: "x402-edge-guard",
  async start(vars) {
    const ledger = await new LocalD1().listen();
    ledger.recording = false;
    const files = ["index.js", "index_bg.wasm"];
    const workerd = await startWorkerd({
      modules: Object.fromEntries(files.map((file) => [file, readFileSync(join(BUILD_DIR, file))])),
      vars,
      objects: { SLOTS: "PaymentSlot", PAYERS: "Payer" },
      databases: { LEDGER: ledger.url },
    });
    return { ...workerd, stop: () => workerd.stop().then(() => ledger.close()) };
  },
};

/** The floor under any 402. */
export const empty = floor("empty Worker", "() => new Response(null, { status: 402 })");

/** The floor under any request that reaches the origin. */
export const bareProxy = floor(
  "bare proxy",
  "(request, env) => fetch(env.ORIGIN_URL + new URL(request.url).pathname, request)",
);

function floor(name: string, handler: string): Variant {
  const modules = { "index.js": `export default { fetch: ${handler} };` };
  return { name, start: (vars) => startWorkerd({ modules, vars }) };
}
