/** Runs `task` `count` times, at most `width` at once, and keeps the results in order. */
export async function inParallel<T>(
  count: number,
  task: (index: number) => Promise<T>,
  width = count,
): Promise<T[]> {
  const results: T[] = [];
  let started = 0;
  const lane = async (): Promise<void> => {
    while (started < count) {
      const index = started++;
      results[index] = await task(index);
    }
  };
  await Promise.all(Array.from({ length: width }, lane));
  return results;
}

/** Counts responses by status: `{ 200: 1, 409: 49 }`. */
export function tally(responses: { status: number }[]): Record<number, number> {
  const counts: Record<number, number> = {};
  for (const { status } of responses) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}
