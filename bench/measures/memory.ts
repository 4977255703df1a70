// Memory. The front Worker and the objects run in separate processes, since a local object also
// holds an SQLite database, which on Cloudflare is outside the isolate.
import { inParallel } from "../../dev/many.ts";
import { liveHeapBytes } from "../heap.ts";
import { type PlannedRequest, priceList, REPORT, sendAll, withPayment } from "../load.ts";
import type { Bench, Measure } from "../measure.ts";
import { megabytes, printTable } from "../table.ts";
import { watchGrowth } from "../usage.ts";
import { split, untilIdle } from "../variants.ts";
import type { Workerd } from "../workerd.ts";
import type { Reading } from "../workers/meter.ts";

const CHUNK = new Uint8Array(65_536);
const ROUTES = priceList().map((route) => ({ ...route, origin_timeout_seconds: 200 }));

/** The origin keeps each last byte back until every buyer has had the others and `atPeak` is done. */
async function downloadAtOnce<T>(
  { stack }: Bench,
  requests: PlannedRequest[],
  bytes: number,
  atPeak: () => Promise<T>,
): Promise<T> {
  const peakIsOver = Promise.withResolvers<void>();
  async function* body(): AsyncIterable<Uint8Array> {
    for (let left = bytes - 1; left > 0; left -= CHUNK.length) yield CHUNK.subarray(0, left);
    await peakIsOver.promise;
    yield CHUNK.subarray(0, 1);
  }
  const headers = { "content-length": bytes };
  stack.origin.on("*", () => ({ headers, body: body() }), requests.length);

  const readUpToLastByte = async (index: number): Promise<ReadableStream> => {
    const { url, headers } = requests[index] as PlannedRequest;
    const response = await fetch(url, { headers });
    if (!response.ok || !response.body) throw new Error(`${url} answered ${await response.text()}`);
    let received = 0;
    for await (const chunk of response.body.values({ preventCancel: true })) {
      received += chunk.length;
      if (received === bytes - 1) break;
    }
    return response.body;
  };
  const open = await inParallel(requests.length, readUpToLastByte, 8);
  const found = await atPeak();
  peakIsOver.resolve();
  await Promise.all(open.map((rest) => Array.fromAsync(rest)));
  return found;
}

async function isReplayed({ url, headers }: PlannedRequest): Promise<boolean> {
  const response = await fetch(url, { headers });
  await response.arrayBuffer();
  return response.ok && response.headers.has("x402-idempotent");
}

async function wasmBytes(worker: Workerd): Promise<number> {
  return (await worker.json<Reading>("/__meter/read")).wasmBytes;
}

/** A row of the table, from new Workers that have sold one small response. */
async function memoryOf(bench: Bench, count: number, bytes: number): Promise<string[]> {
  const front = await bench.start(split({ inspector: true }), ROUTES);
  // One address may use only a part of the isolate's buffers.
  const paid = async (client: number): Promise<PlannedRequest> => {
    const headers = { "cf-connecting-ip": `192.0.2.${client % 256}` };
    return withPayment(await bench.stack.buyer(), { url: front.url + REPORT, headers });
  };
  await sendAll([await paid(0)], 200);
  const requests = await inParallel(count, paid, 1);

  const [frontGrowth, objectsGrowth] = [watchGrowth(front.pid), watchGrowth(front.objects.pid)];
  // The process first, since the inspector takes memory of its own.
  const atPeak = async (): Promise<number[]> => [frontGrowth(), await liveHeapBytes(front)];
  const peak = await downloadAtOnce(bench, requests, bytes, atPeak);
  await untilIdle(front);
  const sizes = [await wasmBytes(front), ...peak, await wasmBytes(front.objects), objectsGrowth()];

  const replays = await inParallel(
    count,
    (index) => isReplayed(requests[index] as PlannedRequest),
    4,
  );
  await front.stop();
  return [
    `${count} of ${megabytes(bytes)} MB`,
    ...sizes.map(megabytes),
    String(replays.filter(Boolean).length),
  ];
}

export const memory: Measure = {
  name: "memory",
  title:
    "Paid downloads at once: Wasm memory, the process's growth and live JavaScript memory, in MB",
  async run(bench) {
    printTable([
      ["", "front: Wasm", "process", "JavaScript", "objects: Wasm", "process", "stored"],
      await memoryOf(bench, 1, bench.count(100e6)),
      await memoryOf(bench, 1, bench.count(1000e6)),
      await memoryOf(bench, bench.count(200), 1 << 20),
    ]);
  },
};
