// One Worker in a `workerd serve` of its own, so that the process's CPU time is the Worker's.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { COMPATIBILITY_DATE } from "../dev/bundle.ts";
import { startProcess } from "../dev/process.ts";
import { cpuMicros } from "./usage.ts";

export interface WorkerSpec {
  /** By file name. The first is the entry point. */
  modules: Record<string, string | Uint8Array>;
  /** Anything but a string arrives as JSON, like a table in wrangler.toml. */
  vars: Record<string, unknown>;
  /** SQLite Durable Objects: the class of each binding. */
  objects?: Record<string, string>;
  /** D1 databases: the URL of the `D1` behind each binding. */
  databases?: Record<string, string>;
  /** Opens V8's inspector, on loopback. */
  inspector?: boolean;
}

export interface Workerd {
  url: string;
  inspectorUrl: string | undefined;
  pid: number;
  /** CPU time so far, user and system, on all threads. */
  cpuMicros(): number;
  /** When the process was started, by `performance.now()`. */
  startedAt: number;
  json<T>(path: string, init?: RequestInit): Promise<T>;
  stop(): Promise<void>;
}

const BINARY: string = createRequire(import.meta.url)("workerd").default;

/** Files of bench/workers/, as modules. */
export function benchModules(...files: string[]): Record<string, string> {
  const source = (file: string): string =>
    readFileSync(join(import.meta.dirname, "workers", file), "utf8");
  return Object.fromEntries(
    files.map((file) => [file, transformSync(source(file), { loader: "ts" }).code]),
  );
}

export async function startWorkerd(spec: WorkerSpec): Promise<Workerd> {
  const folder = mkdtempSync(join(tmpdir(), "x402-bench-"));
  mkdirSync(join(folder, "objects"));
  const files = { ...spec.modules, "config.capnp": configuration(spec) };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  for (const [name, value] of Object.entries(spec.vars)) {
    writeFileSync(join(folder, name), typeof value === "string" ? value : JSON.stringify(value));
  }

  const startedAt = performance.now();
  const args = ["serve", "config.capnp", "--control-fd=1"];
  if (spec.inspector) args.push("--inspector-addr=127.0.0.1:0");
  const ready = /"socket":"http".*?"port":(\d+)\D/;
  const { child, match, stop } = await startProcess(BINARY, args, ready, { cwd: folder });
  const inspectorPort = /"listen-inspector".*?"port":(\d+)/.exec(match.input)?.[1];
  const pid = Number(child.pid);
  const url = `http://127.0.0.1:${match[1]}`;
  return {
    url,
    inspectorUrl: inspectorPort && `ws://127.0.0.1:${inspectorPort}/main`,
    pid,
    startedAt,
    async json<T>(path: string, init?: RequestInit): Promise<T> {
      const response = await fetch(url + path, init);
      if (!response.ok) throw new Error(`${path} answered ${response.status}`);
      return (await response.json()) as T;
    },
    cpuMicros: () => cpuMicros(pid),
    stop: () => stop().then(() => rmSync(folder, { recursive: true, force: true })),
  };
}

function configuration({ modules, vars, objects = {}, databases = {} }: WorkerSpec): string {
  const each = <T>(all: Record<string, T>, write: (name: string, value: T) => string): string[] =>
    Object.entries(all).map(([name, value]) => `(${write(name, value)})`);
  const kind = (file: string): string => (file.endsWith(".wasm") ? "wasm" : "esModule");
  const form = (value: unknown): string => (typeof value === "string" ? "text" : "json");

  const bindings = [
    ...each(vars, (name, value) => `name = "${name}", ${form(value)} = embed "${name}"`),
    ...each(objects, (name, type) => `name = "${name}", durableObjectNamespace = "${type}"`),
    ...each(
      databases,
      (name) => `name = "${name}", wrapped = (moduleName = "cloudflare-internal:d1-api",
        innerBindings = [(name = "fetcher", service = "${name}")])`,
    ),
  ];
  const worker = `
    compatibilityDate = "${COMPATIBILITY_DATE}",
    modules = [${each(modules, (file) => `name = "${file}", ${kind(file)} = embed "${file}"`)}],
    bindings = [${bindings}],
    durableObjectNamespaces = [${each(objects, (_, type) => `className = "${type}", uniqueKey = "${type}", enableSql = true`)}],
    durableObjectStorage = (localDisk = "objects")`;
  const services = [
    `(name = "main", worker = (${worker}))`,
    `(name = "objects", disk = (path = "objects", writable = true))`,
    `(name = "internet", network = (allow = ["local"]))`,
    ...each(
      databases,
      (name, url) => `name = "${name}", external = (address = "${new URL(url).host}", http = ())`,
    ),
  ];
  return `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [${services}],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`;
}
