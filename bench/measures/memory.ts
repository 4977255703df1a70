// Memory. The front Worker and the objects run in separate processes, since a local object also
// holds an SQLite database, which on Cloudflare is outside the isolate.
import { setTimeout as sleep } from "node:timers/promises";
import { inParallel } from "../../dev/many.ts";
import type { Reply } from "../../dev/services/service.ts";
import { type PlannedRequest, REPORT, sendAll, withPayment } from "../load.ts";
import type { Bench, Measure } from "../measure.ts";
import { megabytes, printTable } from "../table.ts";
import { watchGrowth } from "../usage.ts";
import { split, untilIdle } from "../variants.ts";
import type { Workerd } from "../workerd.ts";
import type { Reading } from "../workers/meter.ts";

const MIB = 1 << 20;
const LONGEST_WAIT_MS = 25_000;

/** Runs `load` on Workers that have sold one small response, and gives a row of the table. */
async function memoryOf(
  bench: Bench,
  title: string,
  [count, bytes]: [number, number],
  load: (requests: PlannedRequest[]) => Promise<unknown>,
): Promise<string[]> {
  const front = await bench.start(split);
  const paid = async (path: string): Promise<PlannedRequest> =>
    withPayment(await bench.stack.buyer(), { url: front.url + path });
  await sendAll([await paid(REPORT)], 200);
  const requests = await inParallel(count, () => paid(`/shelf0/file?bytes=${bytes}`), 1);

  const watch = (worker: Workerd): (() => Promise<string[]>) => {
    const growth = watchGrowth(worker.pid);
    return async () =>
      [(await worker.json<Reading>("/__meter/read")).wasmBytes, growth()].map(megabytes);
  };
  const watches = [watch(front), watch(front.objects)];
  await load(requests);
  await untilIdle(front);
  const figures = await Promise.all(watches.map((read) => read()));

  const replays = await inParallel(
    count,
    (index) => isReplayed(requests[index] as PlannedRequest),
    4,
  );
  await front.stop();
  return [title, ...figures.flat(), `${replays.filter(Boolean).length} of ${count}`];
}

async function isReplayed({ url, headers }: PlannedRequest): Promise<boolean> {
  const response = await fetch(url, { headers });
  await response.arrayBuffer();
  return response.ok && response.headers.has("x402-idempotent");
}

/** The origin keeps each last byte back until every buyer has had all the others. */
async function allAtOnce(bench: Bench, requests: PlannedRequest[]): Promise<void> {
  const everyone = Promise.withResolvers<void>();
  const holdLastByte = (): Reply => ({
    headers: { "content-length": MIB },
    body: (async function* () {
      yield new Uint8Array(MIB - 1);
      await Promise.race([everyone.promise, sleep(LONGEST_WAIT_MS, null, { ref: false })]);
      yield new Uint8Array(1);
    })(),
  });
  bench.stack.origin.on("*", holdLastByte, requests.length);

  let waiting = 0;
  const download = async ({ url, headers }: PlannedRequest): Promise<void> => {
    const response = await fetch(url, { headers });
    if (!response.ok) throw new Error(`${url} answered ${await response.text()}`);
    let received = 0;
    for await (const chunk of response.body ?? []) {
      if (received === MIB - 1 && waiting < requests.length)
        throw new Error("they did not overlap");
      received += chunk.length;
      if (received === MIB - 1 && ++waiting === requests.length) everyone.resolve();
    }
  };
  await Promise.all(requests.map(download));
}

export const memory: Measure = {
  name: "memory",
  title: "The size of Wasm memory, and the most that the process grew",
  async run(bench) {
    const download = (bytes: number): Promise<string[]> =>
      memoryOf(bench, `one download of ${bytes / 1e6} MB`, [1, bytes], (all) => sendAll(all, 200));
    const count = bench.count(200);
    printTable([
      ["MB", "front: Wasm", "process", "objects: Wasm", "process", "stored"],
      await download(bench.count(100e6)),
      await download(bench.count(1000e6)),
      await memoryOf(bench, `${count} of 1 MiB at once`, [count, MIB], (all) =>
        allAtOnce(bench, all),
      ),
    ]);
  },
};
