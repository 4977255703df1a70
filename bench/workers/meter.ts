// Wraps a built Worker, unchanged, to count what its objects do and to let a benchmark run its clock.
import { probes, realNow } from "./probes.ts";
import * as product from "./product.js";
import type { DurableObject, Handler, Namespace, ObjectClass, State } from "./runtime.ts";

export type Binding = "SLOTS" | "PAYERS";

/** One call to an object, or one run of its alarm. */
export interface Invocation {
  binding: Binding;
  object: string;
  kind: "call" | "alarm";
  at: number;
  ms: number;
  rowsRead: number;
  /** One entry for each row that Cloudflare bills. */
  writes: { operation: "put" | "delete" | "setAlarm" | "deleteAll"; key?: string }[];
}

/** The counts are since the last reading. */
export interface Reading {
  requests: number;
  logLines: number;
  invocations: Invocation[];
  wasmBytes: number;
}

export interface MeterVars {
  /** Added to each object's first call. */
  METER_COLD_START_MS?: string;
  /** Another metered Worker, whose objects this one uses in place of its own. */
  METER_OBJECTS_URL?: string;
}

type Env = Record<Binding, Namespace> & MeterVars;

const RING = "http://object/__meter/ring";

// A local workerd runs a Worker and all its objects in one isolate, so they share these.
const alarms = new Map<string, { binding: Binding; at: number }>();
const invocations: Invocation[] = [];
const unfinished = new Set<Promise<unknown>>();
let requests = 0;

/** Calls `before` ahead of each call of a method. */
function spy<Args extends unknown[]>(on: object, method: string, before: (...args: Args) => void) {
  const real = Reflect.get(on, method).bind(on);
  Reflect.set(on, method, (...args: Args) => {
    before(...args);
    return real(...args);
  });
}

function meterStorage({ id, storage }: State, current: () => Invocation): void {
  const list = storage.kv.list.bind(storage.kv);
  const wrote = (operation: Invocation["writes"][0]["operation"], key?: string): void => {
    current().writes.push({ operation, key });
  };
  spy(storage.kv, "get", () => current().rowsRead++);
  spy(storage.kv, "list", (options) => {
    current().rowsRead += [...list(options)].length;
  });
  spy(storage.kv, "put", (key: string) => wrote("put", key));
  spy(storage.kv, "delete", (key: string) => wrote("delete", key));
  spy(storage, "getAlarm", () => current().rowsRead++);
  spy(storage, "setAlarm", (at: number) => {
    wrote("setAlarm");
    alarms.set(id.name, { binding: current().binding, at });
  });
  spy(storage, "deleteAll", () => {
    for (let rows = Math.max([...list()].length, 1); rows > 0; rows--) wrote("deleteAll");
    alarms.delete(id.name);
  });
  for (const [on, method] of [
    [storage, "put"],
    [storage, "delete"],
    [storage.sql, "exec"],
  ] as const) {
    spy(on, method, () => {
      throw new Error(`the meter does not count ${method} yet`);
    });
  }
}

function metered(binding: Binding, Inner: ObjectClass) {
  return class implements DurableObject {
    readonly #state: State;
    readonly #inner: DurableObject;
    #current: Invocation | undefined;

    constructor(state: State, env: Env) {
      const coldStartMs = Number(env.METER_COLD_START_MS);
      if (coldStartMs) {
        state.blockConcurrencyWhile(() => new Promise((done) => setTimeout(done, coldStartMs)));
      }
      meterStorage(state, () => this.#current as Invocation);
      this.#state = state;
      this.#inner = new Inner(state, env);
    }

    async fetch(request: Request): Promise<Response> {
      if (request.url !== RING) return this.#record("call", () => this.#inner.fetch(request));
      await this.#state.storage.deleteAlarm();
      await this.alarm();
      return new Response();
    }

    alarm(): Promise<void> {
      alarms.delete(this.#state.id.name);
      return this.#record("alarm", () => this.#inner.alarm());
    }

    async #record<T>(kind: Invocation["kind"], work: () => Promise<T>): Promise<T> {
      const [object, at, start] = [this.#state.id.name, Date.now(), realNow()];
      const invocation: Invocation = { binding, object, kind, at, ms: 0, rowsRead: 0, writes: [] };
      invocations.push(invocation);
      this.#current = invocation;
      try {
        return await work();
      } finally {
        invocation.ms = realNow() - start;
      }
    }
  };
}

export const PaymentSlot = metered("SLOTS", product.PaymentSlot);
export const Payer = metered("PAYERS", product.Payer);

function remote(base: string, binding: Binding): Namespace {
  return {
    getByName: (name) => ({
      fetch: (url, init) =>
        fetch(`${base}/__meter/object?${new URLSearchParams({ binding, name, url })}`, init),
    }),
  };
}

/** Sets the clock, rings the alarms that are then due, and says when the next one is. */
async function tick(env: Env, aheadMs: number): Promise<number | null> {
  probes.clockAheadMs = aheadMs;
  for (const [name, { binding, at }] of [...alarms]) {
    if (at <= Date.now()) await env[binding].getByName(name).fetch(RING);
  }
  return alarms.size ? Math.min(...Array.from(alarms.values(), ({ at }) => at)) : null;
}

function read(): Reading {
  const wasmBytes = probes.wasm?.exports.memory.buffer.byteLength ?? 0;
  const { logLines } = probes;
  const reading = { requests, logLines, invocations: invocations.splice(0), wasmBytes };
  [requests, probes.logLines] = [0, 0];
  return reading;
}

async function control(request: Request, env: Env): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url);
  const { binding, name = "", url = "", ahead } = Object.fromEntries(searchParams);
  if (pathname === "/__meter/read") return Response.json(read());
  if (pathname === "/__meter/busy") return Response.json(unfinished.size > 0);
  if (pathname === "/__meter/tick") return Response.json(await tick(env, Number(ahead)));
  return env[binding as Binding].getByName(name).fetch(url, request as RequestInit);
}

let productEnv: Env | undefined;

export default {
  fetch(request, env, ctx) {
    if (request.url.includes("/__meter/")) return control(request, env);
    const objects = env.METER_OBJECTS_URL;
    productEnv ??= objects
      ? { ...env, SLOTS: remote(objects, "SLOTS"), PAYERS: remote(objects, "PAYERS") }
      : env;
    requests += 1;
    spy(ctx, "waitUntil", (work: Promise<unknown>) => {
      unfinished.add(work);
      void work.finally(() => unfinished.delete(work));
    });
    return product.default.fetch(request, productEnv, ctx);
  },
} satisfies Handler<Env>;
