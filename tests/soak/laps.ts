// What a purchase costs in each tenth of the run, to show that it does not grow with history.
import { megabytes, printTable } from "../../bench/table.ts";
import { cpuMicros, residentBytes } from "../../bench/usage.ts";
import type { Reading } from "../../bench/workers/meter.ts";
import type { Shop } from "./shop.ts";

interface Mark {
  purchases: number;
  kills: number;
  at: number;
  cpuMicros: number;
  residentBytes: number;
  wasmBytes: number;
}

/** Fewer purchases than this take less time than a payment's life, and are too noisy to judge. */
const LEAST_LAP = 1000;
/** The first lap leaves many of its alarms to the second, and the last inherits as many. */
const MOST_GROWTH = 2;

export class Laps {
  readonly #shop: Shop;
  readonly #marks: Mark[] = [];

  constructor(shop: Shop) {
    this.#shop = shop;
  }

  async mark(purchases: number): Promise<void> {
    await this.#shop.open;
    const { pid, kills, server } = this.#shop;
    const usage = { cpuMicros: cpuMicros(pid), residentBytes: residentBytes(pid) };
    const at = performance.now();
    const { wasmBytes } = (await (await server.fetch("/__meter/read")).json()) as Reading;
    this.#marks.push({ purchases, kills, at, ...usage, wasmBytes });
  }

  /** Prints the laps. If they are long enough to judge, gives the verdict in the audit's form. */
  report(): Record<string, string[]> {
    const laps = this.#marks.slice(1).map((end, index) => {
      const start = this.#marks[index] as Mark;
      const length = end.purchases - start.purchases;
      // A new process counts from zero.
      const each = (field: keyof Mark): number =>
        field !== "at" && end.kills > start.kills ? NaN : (end[field] - start[field]) / length;
      return {
        end,
        length,
        ms: each("at"),
        cpuMs: each("cpuMicros") / 1000,
        grownKb: each("residentBytes") / 1000,
      };
    });
    const show = (figure: number): string => (Number.isNaN(figure) ? "killed" : figure.toFixed(1));
    printTable([
      ["Up to purchase", "ms each", "workerd: CPU ms each", "kB grown each", "MB", "Wasm MB"],
      ...laps.map(({ end, ms, cpuMs, grownKb }) => [
        String(end.purchases),
        ...[ms, cpuMs, grownKb].map(show),
        ...[end.residentBytes, end.wasmBytes].map(megabytes),
      ]),
    ]);

    const [first, last] = [laps[0], laps.at(-1)];
    if (!first || !last || first.length < LEAST_LAP) return {};
    const growth = {
      "CPU time": last.cpuMs / first.cpuMs,
      "growth of the process": last.grownKb / first.grownKb,
      "Wasm memory": last.end.wasmBytes / first.end.wasmBytes,
    };
    const grown = Object.entries(growth)
      .filter(([, ratio]) => ratio > MOST_GROWTH)
      .map(([what, ratio]) => `${what} is ${ratio.toFixed(1)} times the first lap's`);
    return { "a purchase costs no more at the end than at the start": grown };
  }
}
