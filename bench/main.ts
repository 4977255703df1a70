// `make bench [MEASURES="unpaid free"]`. Linux only: CPU time is read from /proc.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { Stack } from "../dev/stack.ts";
import { compare, type Result } from "./compare.ts";
import { MEASURES } from "./measures.ts";

const { values, positionals: wanted } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "5" } },
});
const rounds = Number(values.rounds);
const names = MEASURES.map(({ name }) => name);
if (!(rounds >= 1) || wanted.some((name) => !names.includes(name))) {
  console.error(`Usage: node bench/main.ts [--rounds N] [${names.join(" | ")}]...`);
  process.exit(2);
}

function row({ variant, median, lowest, highest, ratio }: Result): string {
  const range = `(${lowest.toFixed(0)}-${highest.toFixed(0)})`;
  return `  ${variant.padEnd(18)}${median.toFixed(0).padStart(7)} ${range.padEnd(14)} ratio ${ratio.toFixed(2)}`;
}

console.log(`${cpus().length} x ${cpus()[0]?.model}; median (and range) of ${rounds} rounds.`);
console.log("A ratio is the first row's figure divided by this row's: above 1 is better.");

const stack = await Stack.start();
for (const measure of MEASURES.filter(({ name }) => wanted.length === 0 || wanted.includes(name))) {
  console.log(`\n${measure.name}: ${measure.title}, in ${measure.unit}`);
  for (const result of await compare(measure, stack, rounds)) console.log(row(result));
}
await stack.close();
