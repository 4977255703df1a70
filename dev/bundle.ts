import { builtinModules } from "node:module";
import { join } from "node:path";
import { build } from "esbuild";

export const COMPATIBILITY_DATE = "2026-12-01";

export const OFFICIAL_WORKER = join(import.meta.dirname, "official/worker.ts");

/** Bundles a JavaScript or TypeScript Worker into one module. */
export async function bundleWorker(entry: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    format: "esm",
    conditions: ["workerd", "worker"],
    external: ["cloudflare:*", "node:*", ...builtinModules],
    write: false,
  });
  return outputFiles.map(({ text }) => text).join("");
}
