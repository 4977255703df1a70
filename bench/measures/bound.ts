// The slot as other Workers use it.
import { cpuPerRequest, sendAll } from "../load.ts";
import { type Measure, median } from "../measure.ts";
import { guest } from "../variants.ts";

const CASES: [name: string, path: string, count: number][] = [
  ["reserve, on the bare stub", "/by-hand", 100],
  ["reserve, with the npm client", "/client", 100],
  ["  then store 1 kB and replay it", "/client?store=1000", 50],
  ["  then store 1 MB and replay it", "/client?store=1000000", 5],
];

export const bound: Measure = {
  name: "bound",
  title: "A new payment in a Worker that binds the slots, its object included",
  async run(bench) {
    const worker = await bench.start(await guest("a bound Worker", "caller.ts"));
    const figures = {
      "ms each": async (requests) => median(await sendAll(requests, 200, 1)),
      "µs of CPU each": (requests) => cpuPerRequest(worker, requests, 200),
    } satisfies Record<string, (requests: { url: string }[]) => Promise<number>>;

    for (const [unit, figure] of Object.entries(figures)) {
      const contenders = CASES.map(([name, path, count]) => [
        name,
        () => figure(Array(bench.count(count)).fill({ url: worker.url + path })),
      ]);
      await bench.compare(unit, Object.fromEntries(contenders));
    }
  },
};
