// What `make demo` and `make buy` share.
import { join } from "node:path";
import type { Hex } from "viem";
import { receiptOf } from "./buyer/payment.ts";
import { TOOLS } from "./paths.ts";

export interface RunningDemo {
  url: string;
  /** Made for this run, and funded on its chain only. */
  privateKey: Hex;
}

/** Holds a `RunningDemo` while one runs. */
export const DEMO_FILE = join(TOOLS, "demo.json");

export async function showPurchase(
  pay: (url: string) => Promise<Response>,
  url: string,
): Promise<void> {
  const response = await pay(url);
  console.log(`  GET ${url} -> ${response.status}`);
  console.log(`  transaction: ${receiptOf(response)?.transaction ?? "none"}`);
  console.log(`  content:     ${await response.text()}`);
}
