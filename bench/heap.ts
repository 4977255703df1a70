// A local workerd has no memory limit and collects garbage late, so its process says little about
// what an isolate needs. V8's inspector says what is alive.
import { on, once } from "node:events";
import { WebSocket } from "ws";
import type { Workerd } from "./workerd.ts";

/** JavaScript objects and the buffers behind them, after a full collection. */
export async function liveHeapBytes({ inspectorUrl }: Workerd): Promise<number> {
  const socket = new WebSocket(String(inspectorUrl));
  await once(socket, "open");
  const signal = AbortSignal.timeout(60_000);
  const ask = async (id: number, method: string): Promise<Record<string, number>> => {
    socket.send(JSON.stringify({ id, method }));
    for await (const [text] of on(socket, "message", { signal })) {
      const message = JSON.parse(text);
      if (message.id !== id) continue;
      if (message.error) throw new Error(`${method} failed: ${text}`);
      return message.result;
    }
    throw new Error(`${method} got no answer`);
  };
  try {
    // Taking a snapshot collects the garbage.
    await ask(1, "HeapProfiler.takeHeapSnapshot");
    const { usedSize, backingStorageSize } = await ask(2, "Runtime.getHeapUsage");
    return Number(usedSize) + Number(backingStorageSize);
  } finally {
    socket.terminate();
  }
}
