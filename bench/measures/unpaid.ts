// Requests that involve no payment.
import { gzipSync } from "node:zlib";
import { CPU, cpuPerRequest, priceList, REPORT, sendAll } from "../load.ts";
import type { Bench, Measure } from "../measure.ts";
import { printTable } from "../table.ts";
import {
  bareProxy,
  empty,
  OFFICIAL_MODULES,
  OUR_MODULES,
  official,
  ours,
  type Variant,
} from "../variants.ts";
import type { Workerd, WorkerSpec } from "../workerd.ts";

function challenge(name: string, title: string, routes: number, requests: number): Measure {
  return {
    name,
    title,
    async run(bench) {
      // Spread evenly over the price list, so that neither end of it is favoured.
      const length = bench.count(requests);
      const round = (worker: Workerd): Promise<number> => {
        const url = (index: number): string =>
          `${worker.url}/shelf${Math.floor((index * routes) / length)}/report`;
        return cpuPerRequest(
          worker,
          Array.from({ length }, (_, index) => ({ url: url(index) })),
          402,
        );
      };
      await bench.compare(CPU, await bench.each([official, ours, empty], round, priceList(routes)));
    },
  };
}

export const unpaid = challenge("unpaid", "An unpaid 402, with 1 route", 1, 5000);
export const unpaid1000 = challenge("unpaid-1000", "An unpaid 402, with 1,000 routes", 1000, 3000);

export const free: Measure = {
  name: "free",
  title: "A free request, passed through",
  async run(bench) {
    const round = (worker: Workerd): Promise<number> =>
      cpuPerRequest(worker, Array(bench.count(2000)).fill({ url: `${worker.url}/free` }), 200);
    await bench.compare(CPU, await bench.each([official, ours, bareProxy], round));
  },
};

async function firstResponseMs(bench: Bench, variant: Variant, routes: number): Promise<number> {
  const worker = await bench.start(variant, priceList(routes));
  await sendAll([{ url: worker.url + REPORT }], 402);
  const elapsed = performance.now() - worker.startedAt;
  await worker.stop();
  return elapsed;
}

export const start: Measure = {
  name: "start",
  title: "From starting workerd to its first 402, less the same for an empty Worker",
  async run(bench) {
    for (const routes of [1, 1000]) {
      const net = (variant: Variant) => async (): Promise<number> =>
        (await firstResponseMs(bench, variant, routes)) - (await firstResponseMs(bench, empty, 1));
      const contenders = { [official.name]: net(official), [ours.name]: net(ours) };
      await bench.compare(`ms, price list of ${routes}`, contenders, 3 * bench.rounds);
    }
  },
};

export const bundle: Measure = {
  name: "bundle",
  title: "The size of the deployed modules",
  async run() {
    const sizes = (modules: WorkerSpec["modules"]): string[] => {
      const bytes = Buffer.concat(Object.values(modules).map((module) => Buffer.from(module)));
      return [bytes, gzipSync(bytes)].map(({ length }) => (length / 1000).toFixed(0));
    };
    printTable([
      ["kB", "plain", "gzipped"],
      [official.name, ...sizes(OFFICIAL_MODULES)],
      [ours.name, ...sizes(OUR_MODULES)],
    ]);
  },
};
