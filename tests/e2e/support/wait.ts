import { setTimeout as sleep } from "node:timers/promises";

/**
 * Repeats `check` until it neither throws nor returns `false`, and gives back its value. So it
 * takes a condition or a block of assertions, whose last failure is the one reported.
 */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 60_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, 250)) {
    try {
      const value = await check();
      if (value !== false) return value;
      throw new Error(`still false after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pauseMs);
  }
}
