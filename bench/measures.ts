import { inParallel } from "../dev/many.ts";
import { delay } from "../dev/services/faults.ts";
import type { Route, Stack } from "../dev/stack.ts";
import { type Measure, median } from "./compare.ts";
import { type PlannedRequest, sendAll } from "./load.ts";
import { bareProxy, empty, official, ours } from "./variants.ts";
import type { Workerd } from "./workerd.ts";

const CPU = "µs of CPU per request";

function priceList(length: number): Route[] {
  return Array.from({ length }, (_, index) => ({ pattern: `/shelf${index}/*`, price: "$0.01" }));
}

/** Spreads requests evenly over the price list, so that neither end of it is favoured. */
function unpaid(worker: Workerd, count: number, routes: number): PlannedRequest[] {
  return Array.from({ length: count }, (_, index) => ({
    url: `${worker.url}/shelf${index % routes}/report`,
  }));
}

/** Signs beforehand: neither the buyer's work nor the 402 is part of the figure. */
async function paid(worker: Workerd, stack: Stack, count: number): Promise<PlannedRequest[]> {
  const url = `${worker.url}/shelf0/report`;
  const buyer = await stack.buyer();
  return inParallel(count, async () => ({ url, headers: (await buyer.sign(url)).headers }), 1);
}

async function cpuPerRequest(
  worker: Workerd,
  requests: PlannedRequest[],
  status: number,
): Promise<number> {
  const before = worker.cpuMicros();
  await sendAll(requests, status);
  return (worker.cpuMicros() - before) / requests.length;
}

function unpaidMeasure(name: string, title: string, routes: number): Measure {
  return {
    name,
    title,
    unit: CPU,
    variants: [official, ours, empty],
    routes: priceList(routes),
    round: (worker) => cpuPerRequest(worker, unpaid(worker, 5000, routes), 402),
  };
}

export const MEASURES: Measure[] = [
  unpaidMeasure("unpaid", "An unpaid 402, with 1 route", 1),
  unpaidMeasure("unpaid-1000", "An unpaid 402, with 1,000 routes", 1000),
  {
    name: "free",
    title: "A free request, passed through",
    unit: CPU,
    variants: [official, ours, bareProxy],
    routes: priceList(1),
    round: (worker) => cpuPerRequest(worker, Array(3000).fill({ url: `${worker.url}/free` }), 200),
  },
  {
    name: "purchase-cpu",
    title: "A purchase, up to its response (later alarms are not waited for)",
    unit: CPU,
    variants: [official, ours],
    routes: priceList(1),
    round: async (worker, stack) => cpuPerRequest(worker, await paid(worker, stack, 200), 200),
  },
  {
    name: "purchase-time",
    title: "A purchase, with 300 ms added to verify, 1.2 s to settle and 200 ms to the origin",
    unit: "ms",
    variants: [official, ours],
    routes: priceList(1),
    async round(worker, stack) {
      const requests = await paid(worker, stack, 3);
      stack.facilitator.on("verify", delay(300));
      stack.facilitator.on("settle", delay(1200));
      stack.origin.on("*", delay(200));
      return median((await sendAll(requests, 200)).map(({ totalMs }) => totalMs));
    },
  },
];
