// Runs a measure: every variant in every round, in turn, so that drift in the machine's speed
// falls on all alike.
import type { Route, Stack } from "../dev/stack.ts";
import type { Variant } from "./variants.ts";
import type { Workerd } from "./workerd.ts";

export interface Measure {
  name: string;
  title: string;
  unit: string;
  /** The first is the baseline. */
  variants: Variant[];
  routes: Route[];
  /** One round's figure; lower is better. The stack starts each round with no faults. */
  round(worker: Workerd, stack: Stack): Promise<number>;
}

export interface Result {
  variant: string;
  median: number;
  lowest: number;
  highest: number;
  /** The median, over the rounds, of the baseline's figure divided by this variant's. */
  ratio: number;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (Number(sorted[Math.floor(middle)]) + Number(sorted[Math.ceil(middle)])) / 2;
}

export async function compare(measure: Measure, stack: Stack, rounds: number): Promise<Result[]> {
  const runs: { variant: string; worker: Workerd; figures: number[] }[] = [];
  const play = async (worker: Workerd): Promise<number> => {
    await stack.reset();
    return measure.round(worker, stack);
  };
  try {
    for (const { name, start } of measure.variants) {
      const worker = await start(stack.vars(measure.routes));
      runs.push({ variant: name, worker, figures: [] });
      await play(worker); // warm-up
    }
    for (let round = 0; round < rounds; round++) {
      for (const run of round % 2 ? runs.toReversed() : runs)
        run.figures.push(await play(run.worker));
    }
  } finally {
    await Promise.all(runs.map(({ worker }) => worker.stop()));
  }
  return runs.map(({ variant, figures }) => ({
    variant,
    median: median(figures),
    lowest: Math.min(...figures),
    highest: Math.max(...figures),
    ratio: median(figures.map((figure, round) => Number(runs[0]?.figures[round]) / figure)),
  }));
}
