// A loopback HTTP server that records its calls and lets faults be put in their way.
import { once } from "node:events";
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

export interface Reply {
  /** Default: 200. */
  status?: number;
  headers?: OutgoingHttpHeaders;
  json?: unknown;
  /** An iterable is streamed, and cuts the connection if it throws. */
  body?: string | Uint8Array | AsyncIterable<string | Uint8Array>;
  /** Reset the connection instead of answering. */
  drop?: boolean;
}

export interface Call {
  /** What a string selects: the facilitator's endpoint, the RPC method or the origin's path. */
  name: string;
  headers: IncomingHttpHeaders;
  /** Set once the call has been answered. */
  reply?: Reply;
}

/** Stands in a call's way. `next` is the real service, behind any faults added later. */
export type Fault<C extends Call = Call> = (
  call: C,
  next: (changed?: C) => Promise<Reply>,
) => Reply | Promise<Reply>;

/** A call's name, "*" for every call, or a test. */
export type Selector<C extends Call> = string | ((call: C) => boolean);

export interface Gate<C extends Call> {
  /** Resolves with the first call to arrive. */
  reached: Promise<C>;
  /** Every call that has arrived. */
  held: C[];
  /** Lets the held calls go on, and holds no more. */
  open(): void;
}

interface Rule<C extends Call> {
  selector: Selector<C>;
  fault: Fault<C>;
  timesLeft: number;
}

function selects<C extends Call>(selector: Selector<C>, call: C): boolean {
  return typeof selector === "string" ? selector === "*" || selector === call.name : selector(call);
}

export abstract class Service<C extends Call> {
  url = "";
  /** Every call since the last reset, in order of arrival. */
  calls: C[] = [];
  /** Switch off for long runs, where the record would grow without end. */
  recording = true;
  protected readonly server = createServer(
    // Closing an idle connection races with its next use.
    { keepAliveTimeout: 0, maxHeaderSize: 256 * 1024 },
    (request, response) => void this.#respond(request, response),
  );
  readonly #sockets = new Set<Socket>();
  #rules: Rule<C>[] = [];
  #gates: Gate<C>[] = [];

  /** Turns an HTTP request into calls, and passes each to `dispatch`. */
  protected abstract receive(request: IncomingMessage, body: Buffer): Promise<Reply>;

  /** What the service answers when no fault is in the way. */
  protected abstract answer(call: C): Reply | Promise<Reply>;

  async listen(): Promise<this> {
    this.server.on("connection", (socket) => {
      this.#sockets.add(socket);
      socket.on("close", () => this.#sockets.delete(socket));
    });
    await once(this.server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    return this;
  }

  callsTo(selector: Selector<C>): C[] {
    return this.calls.filter((call) => selects(selector, call));
  }

  count(selector: Selector<C> = "*"): number {
    return this.callsTo(selector).length;
  }

  /** Applies a fault to the selected calls. Returns a function that removes it. */
  on(selector: Selector<C>, fault: Fault<C>, times = Infinity): () => void {
    const rule = { selector, fault, timesLeft: times };
    this.#rules.push(rule);
    return () => {
      rule.timesLeft = 0;
    };
  }

  once(selector: Selector<C>, fault: Fault<C>): () => void {
    return this.on(selector, fault, 1);
  }

  /** Holds calls `before` the service acts on them, or `after` it has and before it answers. */
  hold(selector: Selector<C>, when: "before" | "after" = "before", times = Infinity): Gate<C> {
    const reached = Promise.withResolvers<C>();
    const opened = Promise.withResolvers<void>();
    const wait: Fault<C> = async (call, next) => {
      const reply = when === "after" ? await next() : undefined;
      gate.held.push(call);
      reached.resolve(call);
      await opened.promise;
      return reply ?? next();
    };
    const remove = this.on(selector, wait, times);
    const gate: Gate<C> = {
      reached: reached.promise,
      held: [],
      open() {
        remove();
        opened.resolve();
      },
    };
    this.#gates.push(gate);
    return gate;
  }

  /** Removes every fault and opens every gate. */
  heal(): void {
    this.#rules = [];
    for (const gate of this.#gates.splice(0)) gate.open();
  }

  /** Heals, and forgets the calls so far. */
  reset(): void {
    this.heal();
    this.calls = [];
  }

  async close(): Promise<void> {
    const closed = once(this.server.close(), "close");
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  protected async dispatch(call: C): Promise<Reply> {
    if (this.recording) this.calls.push(call);
    call.reply = await this.#through(this.#rules, call);
    return call.reply;
  }

  async #through(rules: Rule<C>[], call: C): Promise<Reply> {
    const index = rules.findIndex((rule) => rule.timesLeft > 0 && selects(rule.selector, call));
    const rule = rules[index];
    if (!rule) return this.answer(call);
    rule.timesLeft -= 1;
    return rule.fault(call, (changed = call) => this.#through(rules.slice(index + 1), changed));
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const reply = await buffer(request)
      .then((body) => this.receive(request, body))
      .catch((error): Reply => ({ status: 500, json: { error: String(error) } }));
    if (reply.drop) return void request.socket.resetAndDestroy();

    const isJson = reply.json !== undefined;
    const body = isJson ? JSON.stringify(reply.json) : reply.body;
    response.statusCode = reply.status ?? 200;
    if (isJson) response.setHeader("content-type", "application/json");
    for (const [name, value] of Object.entries(reply.headers ?? {})) {
      if (value !== undefined) response.setHeader(name, value);
    }
    if (typeof body !== "object" || body instanceof Uint8Array) return void response.end(body);
    response.flushHeaders();
    // Either side may cut a stream; the pipeline then closes the connection.
    await pipeline(body, response).catch(() => {});
  }
}
