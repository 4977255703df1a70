import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { finished } from "node:stream/promises";
import { inParallel } from "../dev/many.ts";

export interface PlannedRequest {
  url: string;
  headers?: Record<string, string>;
}

export interface Timing {
  firstByteMs: number;
  totalMs: number;
}

const CONNECTIONS = 8;

/** Sends the requests over kept-alive connections. Any other status than `expected` ends the run. */
export async function sendAll(requests: PlannedRequest[], expected: number): Promise<Timing[]> {
  const agent = new Agent({ keepAlive: true });
  const send = async (index: number): Promise<Timing> => {
    const { url, headers } = requests[index] as PlannedRequest;
    const start = performance.now();
    const [response] = (await once(request(url, { agent, headers }).end(), "response")) as [
      IncomingMessage,
    ];
    if (response.statusCode !== expected) {
      throw new Error(`${url} answered ${response.statusCode}: ${await response.toArray()}`);
    }
    let firstByteAt: number | undefined;
    response.once("data", () => {
      firstByteAt = performance.now();
    });
    await finished(response);
    const end = performance.now();
    return { firstByteMs: (firstByteAt ?? end) - start, totalMs: end - start };
  };
  try {
    return await inParallel(requests.length, send, CONNECTIONS);
  } finally {
    agent.destroy();
  }
}
