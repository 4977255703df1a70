// What a measure runs on: a stack of its own, and a way to compare figures fairly.
import type { Route, Stack } from "../dev/stack.ts";
import { priceList } from "./load.ts";
import { printTable } from "./table.ts";
import type { Variant } from "./variants.ts";
import type { Workerd } from "./workerd.ts";

export interface Measure {
  name: string;
  title: string;
  run(bench: Bench): Promise<void>;
}

export interface Settings {
  rounds: number;
  /** Multiplies every count of requests. */
  scale: number;
}

/** By name, what plays one round and gives its figure. Lower is better; the first is the baseline. */
export type Contenders = Record<string, () => Promise<number>>;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (Number(sorted[Math.floor(middle)]) + Number(sorted[Math.ceil(middle)])) / 2;
}

export class Bench {
  readonly stack: Stack;
  readonly rounds: number;
  readonly #scale: number;
  readonly #workers: Workerd[] = [];

  constructor(stack: Stack, { rounds, scale }: Settings) {
    this.stack = stack;
    this.rounds = rounds;
    this.#scale = scale;
    for (const service of stack.services) service.recording = false;
  }

  count(usual: number): number {
    return Math.ceil(usual * this.#scale);
  }

  /** The Worker runs until the measure ends. */
  async start<W extends Workerd>(
    variant: Variant<W>,
    routes: Route[] = priceList(),
    vars: Record<string, string> = {},
  ): Promise<W> {
    const worker = await variant.start({ ...this.stack.vars(routes), ...vars });
    this.#workers.push(worker);
    return worker;
  }

  /** Starts each variant, as a contender that plays `round`. */
  async each(
    variants: Variant[],
    round: (worker: Workerd) => Promise<number>,
    routes?: Route[],
  ): Promise<Contenders> {
    const contenders: Contenders = {};
    for (const variant of variants) {
      const worker = await this.start(variant, routes);
      contenders[variant.name] = () => round(worker);
    }
    return contenders;
  }

  /** After a warm-up, all play each round in turn, so the machine's drift falls on all alike. */
  async compare(unit: string, contenders: Contenders, rounds = this.rounds): Promise<void> {
    const runs = Object.entries(contenders).map(([name, play]) => ({
      name,
      play,
      figures: [] as number[],
    }));
    for (const { play } of runs) await play();
    for (let round = 0; round < rounds; round++) {
      for (const run of round % 2 ? runs.toReversed() : runs) run.figures.push(await run.play());
    }

    const show = (figure: number): string => figure.toFixed(Math.abs(figure) < 20 ? 1 : 0);
    const rows = runs.map(({ name, figures }) => [
      name,
      show(median(figures)),
      `${show(Math.min(...figures))} to ${show(Math.max(...figures))}`,
      median(figures.map((figure, round) => Number(runs[0]?.figures[round]) / figure)).toFixed(2),
    ]);
    printTable([[unit, "median", `range of ${rounds}`, "ratio"], ...rows]);
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.stop()));
    await this.stack.close();
  }
}
