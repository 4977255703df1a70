// A sample origin. Every path answers with a JSON echo of the request; the query changes that:
//
//   status=404          that status (204 and 304 have no body)
//   redirect=/there     a 302, or `status`, to that location
//   header=name:value   one more response header; may be repeated
//   cookies=3           that many Set-Cookie headers
//   cacheable           headers that invite every kind of shared cache to keep the response
//   gzip                compress the body
//   bytes=1000000       stream that much of `sampleBytes` instead, honouring Range
//     chunk=1024          in pieces of this size,
//     every=100           this many milliseconds apart,
//     cut=4096            and break the connection after this many bytes
//
// A WebSocket on any path echoes its messages.
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip } from "node:zlib";
import { WebSocketServer } from "ws";
import { type Call, type Reply, Service } from "./service.ts";

export interface OriginCall extends Call {
  method: string;
  /** Path and query, exactly as they arrived. `name` is the path alone. */
  url: string;
  body: Buffer;
  /** Counts up from 1, so no two runs answer alike. */
  run: number;
}

const CACHEABLE: OutgoingHttpHeaders = {
  "cache-control": "public, max-age=3600, s-maxage=3600",
  "cdn-cache-control": "max-age=3600",
  "cloudflare-cdn-cache-control": "max-age=3600",
  "surrogate-control": "max-age=3600",
  "edge-control": "!no-store, max-age=3600",
  "x-accel-expires": "3600",
  expires: "Fri, 01 Jan 2100 00:00:00 GMT",
};

// A prime length, so that a misplaced chunk shows.
const PATTERN = Buffer.from(Array.from({ length: 251 }, (_, index) => index));

/** The bytes from `start` up to `end` of every `?bytes=` response. */
export function sampleBytes(start: number, end: number): Buffer {
  const offset = start % PATTERN.length;
  return Buffer.alloc(offset + end - start, PATTERN).subarray(offset);
}

export class Origin extends Service<OriginCall> {
  /** When set, requests without this header and value get a 403. */
  secret: { header: string; value: string } | undefined;
  #runs = 0;

  constructor() {
    super();
    const sockets = new WebSocketServer({ noServer: true });
    this.server.on("upgrade", async (request, socket, head) => {
      socket.on("error", () => socket.destroy());
      const { status = 200 } = await this.receive(request, Buffer.alloc(0));
      if (status !== 200) return void socket.end(`HTTP/1.1 ${status} Refused\r\n\r\n`);
      sockets.handleUpgrade(request, socket, head, (peer) => {
        peer.on("message", (data, binary) => peer.send(data, { binary }));
        peer.on("error", () => peer.terminate());
      });
    });
  }

  override heal(): void {
    super.heal();
    this.secret = undefined;
  }

  protected receive(request: IncomingMessage, body: Buffer): Promise<Reply> {
    const { method = "", url = "", headers } = request;
    const name = url.replace(/\?.*/s, "");
    return this.dispatch({ name, method, url, headers, body, run: ++this.#runs });
  }

  protected answer(call: OriginCall): Reply {
    if (this.secret && call.headers[this.secret.header.toLowerCase()] !== this.secret.value) {
      return { status: 403, json: { error: "this origin serves the paywall only" } };
    }
    const query = new URLSearchParams(call.url.slice(call.name.length));
    const content = query.has("bytes") ? download(call, query) : echo(call);
    const usualStatus = query.has("redirect") ? 302 : (content.status ?? 200);
    const reply = {
      status: Number(query.get("status") ?? usualStatus),
      headers: { ...content.headers, ...askedHeaders(query) },
      body: content.body,
    };
    return query.has("gzip") ? compressed(reply) : reply;
  }
}

function echo({ run, method, url, headers, body }: OriginCall): Reply {
  return {
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ run, method, url, headers, body: body.toString() }),
  };
}

function askedHeaders(query: URLSearchParams): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = query.has("cacheable") ? { ...CACHEABLE } : {};
  headers.location = query.get("redirect") ?? undefined;
  headers["set-cookie"] = Array.from(
    { length: Number(query.get("cookies")) },
    (_, index) => `cookie${index + 1}=value${index + 1}; Expires=${CACHEABLE.expires}`,
  );
  for (const header of query.getAll("header")) {
    const [name = "", ...value] = header.split(":");
    headers[name.toLowerCase()] = value.join(":");
  }
  return headers;
}

function download(call: OriginCall, query: URLSearchParams): Reply {
  const size = Number(query.get("bytes"));
  const headers = { "content-type": "application/octet-stream", "accept-ranges": "bytes" };
  const [ranged, first, last] = /^bytes=(\d*)-(\d*)$/.exec(call.headers.range ?? "") ?? [];
  if (!ranged) {
    // A paced or broken stream has no length, like one that is made as it goes.
    const length = query.has("every") || query.has("cut") ? undefined : size;
    return { headers: { ...headers, "content-length": length }, body: stream(0, size, query) };
  }
  const start = first ? Number(first) : Math.max(size - Number(last), 0);
  const end = first && last ? Math.min(Number(last) + 1, size) : size;
  if (start >= end) return { status: 416, headers: { "content-range": `bytes */${size}` } };
  const range = { "content-range": `bytes ${start}-${end - 1}/${size}` };
  return {
    status: 206,
    headers: { ...headers, ...range, "content-length": end - start },
    body: stream(start, end, query),
  };
}

async function* stream(start: number, end: number, query: URLSearchParams): AsyncIterable<Buffer> {
  const chunk = Number(query.get("chunk") ?? 65_536);
  const stop = Math.min(end, start + Number(query.get("cut") ?? Infinity));
  for (let at = start; at < stop; at += chunk) {
    if (at > start && query.has("every")) await sleep(Number(query.get("every")));
    yield sampleBytes(at, Math.min(at + chunk, stop));
  }
  if (stop === end) return;
  // Lets what was written leave before the connection goes.
  await sleep(Number(query.get("every") ?? 20));
  throw new Error("stream cut on request");
}

function compressed({ status, headers, body = "" }: Reply): Reply {
  return {
    status,
    headers: { ...headers, "content-encoding": "gzip", "content-length": undefined },
    body: Readable.from(body).compose(createGzip()),
  };
}
