// A Worker running under Miniflare, with its state on disk so that it can be killed.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { convertV4MiniflareOptions, Miniflare, type V4WorkerOptions } from "miniflare";
import { COMPATIBILITY_DATE } from "../../../dev/bundle.ts";
import { countStoredObjects } from "./storage.ts";

export type Worker = V4WorkerOptions & { name: string };

/** Carries every fetch of every Worker, so that not even a default URL can leave the machine. */
const LOOPBACK_ONLY: Worker = {
  name: "loopback-only",
  compatibilityDate: COMPATIBILITY_DATE,
  stripCfConnectingIp: false,
  modules: true,
  script: `export default {
    fetch(request) {
      const { hostname } = new URL(request.url);
      if (hostname === "127.0.0.1" || hostname === "localhost") return fetch(request);
      throw new Error("tests may only reach loopback, not " + hostname);
    },
  };`,
};

export class Server {
  /** Everything that the Workers and workerd printed, across restarts. */
  readonly logs: string[] = [];
  readonly #workers: [Worker, ...Worker[]];
  readonly #state = mkdtempSync(join(tmpdir(), "x402-state-"));
  readonly #ports = new Map<string, number>();
  #miniflare: Miniflare | undefined;

  /** The first Worker is the one that the methods below address. */
  constructor(workers: [Worker, ...Worker[]]) {
    this.#workers = workers;
  }

  get miniflare(): Miniflare {
    if (!this.#miniflare) throw new Error("the server is not running");
    return this.#miniflare;
  }

  /**
   * The Worker's own socket, with none of Miniflare's routing in front: paths, encodings and
   * disconnects arrive as they are sent, and a test sets `CF-Connecting-IP` itself.
   */
  url(path = "", worker = this.#workers[0].name): string {
    return `http://127.0.0.1:${this.#ports.get(worker)}${path}`;
  }

  /** A request with no payment. Redirects are not followed. */
  fetch(path: string, init?: RequestInit): Promise<Response> {
    return fetch(this.url(path), { redirect: "manual", ...init });
  }

  /** The log lines that are JSON objects. They arrive a moment after the response. */
  get events(): Record<string, unknown>[] {
    return this.logs.filter((line) => line.startsWith('{"')).map((line) => JSON.parse(line));
  }

  /** Starts workerd; after `kill`, on the same ports and state. */
  async start(): Promise<this> {
    const workers = this.#workers.map((worker) => ({
      compatibilityDate: COMPATIBILITY_DATE,
      outboundService: LOOPBACK_ONLY.name,
      unsafeDirectSockets: [{ host: "127.0.0.1", port: this.#ports.get(worker.name) ?? 0 }],
      ...worker,
    }));
    this.#miniflare = new Miniflare(
      convertV4MiniflareOptions({
        workers: [...workers, LOOPBACK_ONLY],
        host: "127.0.0.1",
        port: 0,
        cf: false,
        resourcePersistencePath: this.#state,
        unsafeTriggerHandlers: true,
        handleStructuredLogs: ({ message }) => {
          this.logs.push(message);
          if (process.env.WORKER_LOGS) console.error(message);
        },
      }),
    );
    for (const { name } of workers) {
      this.#ports.set(name, Number((await this.#miniflare.unsafeGetDirectURL(name)).port));
    }
    return this;
  }

  /** Ends workerd with SIGKILL, which is how Miniflare always ends it. */
  async kill(): Promise<void> {
    const running = this.#miniflare;
    this.#miniflare = undefined;
    await running?.dispose();
  }

  /** Kills workerd and starts it again, with any `vars` changed. */
  async restart(vars: Record<string, unknown> = {}): Promise<void> {
    await this.kill();
    const [main] = this.#workers;
    main.bindings = asBindings({ ...main.bindings, ...vars });
    await this.start();
  }

  /** Runs the cron handler to its end. */
  async scheduled(): Promise<void> {
    const response = await fetch(new URL("/cdn-cgi/local/scheduled", await this.miniflare.ready));
    const outcome = await response.text();
    if (!response.ok) throw new Error(`the scheduled handler ended with: ${outcome}`);
  }

  /** Runs one statement on the `LEDGER` database. */
  async sql(statement: string, ...values: unknown[]): Promise<Record<string, unknown>[]> {
    const ledger = await this.miniflare.getD1Database("LEDGER");
    return (
      await ledger
        .prepare(statement)
        .bind(...values)
        .all()
    ).results;
  }

  /** How many objects of a class hold a table, a key or an alarm. */
  storedObjects(className = "PaymentSlot"): number {
    return countStoredObjects(join(this.#state, "do", `${this.#workers[0].name}-${className}`));
  }

  async close(): Promise<void> {
    try {
      await this.kill();
    } finally {
      rmSync(this.#state, { recursive: true, force: true });
    }
  }
}

/** Leaves out the vars that are `undefined`. */
export function asBindings(vars: Record<string, unknown>): Worker["bindings"] {
  return JSON.parse(JSON.stringify(vars));
}
