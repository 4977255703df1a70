// The dev stack, with servers to put in front of it and a life cycle tied to a test file.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, beforeEach } from "node:test";
import { bundleWorker, OFFICIAL_WORKER } from "../../../dev/bundle.ts";
import type { ChainOptions } from "../../../dev/chain/chain.ts";
import { BUILD_DIR } from "../../../dev/paths.ts";
import { type Route, Stack } from "../../../dev/stack.ts";
import { asBindings, Server, type Worker } from "./server.ts";

export interface ServerOptions {
  /** Default: `/paid/*` for a cent. */
  routes?: Route[];
  /** Merged over the stack's vars. `undefined` unsets one; an object arrives as JSON. */
  vars?: Record<string, unknown>;
}

export interface PaywallOptions extends ServerOptions {
  /** Reach the sample origin through `ORIGIN_SERVICE`, or name one of `workers` instead. */
  originService?: true | string;
  /** A folder to bind as `ASSETS`. */
  assets?: string;
  /** Binds `RATE_LIMITER`. */
  rateLimit?: { limit: number; period: 10 | 60 };
  /** Bindings to leave out. */
  without?: ("SLOTS" | "PAYERS" | "LEDGER")[];
  /** More Workers in the same workerd. The paywall's script name is "paywall". */
  workers?: Worker[];
  /** Miniflare options (in version 4's shape) to put over the paywall's own. */
  override?: Partial<Worker>;
}

const DEFAULT_ROUTES: Route[] = [{ pattern: "/paid/*", price: "$0.01" }];

export class TestStack extends Stack {
  readonly servers: Server[] = [];

  /** Our built Worker. With `originService` or `assets`, `ORIGIN_URL` is unset. */
  paywall(options: PaywallOptions = {}): Promise<Server> {
    const { originService, assets, rateLimit, without = [], workers = [] } = options;
    const vars = { ...((originService || assets) && { ORIGIN_URL: undefined }), ...options.vars };
    const bound = <T>(all: Record<string, T>): Record<string, T> =>
      Object.fromEntries(Object.entries(all).filter(([name]) => !without.includes(name as never)));
    const sampleOrigin = { external: { address: new URL(this.origin.url).host, http: {} } };

    const paywall = {
      name: "paywall",
      ...builtModules(),
      bindings: this.#bindings({ ...options, vars }),
      durableObjects: bound({
        SLOTS: { className: "PaymentSlot", useSQLite: true },
        PAYERS: { className: "Payer", useSQLite: true },
      }),
      d1Databases: bound({ LEDGER: "ledger" }),
      serviceBindings: originService && {
        ORIGIN_SERVICE: originService === true ? sampleOrigin : originService,
      },
      assets: assets && {
        directory: assets,
        binding: "ASSETS",
        run_worker_first: true,
        routerConfig: { has_user_worker: true },
      },
      ratelimits: rateLimit && { RATE_LIMITER: { namespace_id: "1", simple: rateLimit } },
      ...options.override,
    };
    return this.serve(paywall as Worker, ...workers);
  }

  /** The official `@x402/hono` middleware in front of the same origin. It speaks v2 only. */
  async unguarded(options: ServerOptions = {}): Promise<Server> {
    const script = await bundleWorker(OFFICIAL_WORKER);
    return this.serve({
      name: "unguarded",
      modules: true,
      script,
      bindings: this.#bindings(options),
    });
  }

  /** Any Workers at all. */
  serve(...workers: [Worker, ...Worker[]]): Promise<Server> {
    const server = new Server(workers);
    this.servers.push(server);
    return server.start();
  }

  /** A request's options for the paths behind `ADMIN_TOKEN`. */
  get admin(): RequestInit {
    return { headers: { authorization: `Bearer ${this.adminToken}` } };
  }

  override async close(): Promise<void> {
    await Promise.allSettled(this.servers.map((server) => server.close()));
    await super.close();
  }

  #bindings({ routes = DEFAULT_ROUTES, vars }: ServerOptions): Worker["bindings"] {
    return asBindings({ ...this.vars(routes), ...vars });
  }
}

/** The modules of a Worker that worker-build left in `folder`. */
export function builtModules(folder = BUILD_DIR): Pick<Worker, "modules" | "modulesRoot"> {
  const main = join(folder, "index.js");
  if (!existsSync(main)) throw new Error(`${main} is missing: run ./worker-build.sh`);
  return {
    modulesRoot: folder,
    modules: [
      { type: "ESModule", path: main },
      { type: "CompiledWasm", path: join(folder, "index_bg.wasm") },
    ],
  };
}

/**
 * One stack for a test file. Each test starts with no faults and no recorded calls, and a server
 * that it starts ends with it. Start shared servers above the first test.
 */
export async function useStack(options?: ChainOptions): Promise<TestStack> {
  process.on("uncaughtExceptionMonitor", exitCleanly);
  const stack = await TestStack.start(options);
  const serversBefore: number[] = [];
  beforeEach(async () => {
    process.off("uncaughtExceptionMonitor", exitCleanly);
    serversBefore.push(stack.servers.length);
    await stack.reset();
  });
  afterEach(async () => {
    const started = stack.servers.splice(serversBefore.pop() ?? 0);
    await Promise.allSettled(started.map((server) => server.close()));
  });
  after(() => stack.close());
  return stack;
}

/** An error before the first test makes node:test die without the handlers that end our children. */
function exitCleanly(error: Error): void {
  console.error(error);
  process.exit(1);
}
