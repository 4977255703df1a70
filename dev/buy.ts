// `make buy`: one purchase from the running demo, with the official client.
import { existsSync, readFileSync } from "node:fs";
import { wrapFetchWithPayment } from "@x402/fetch";
import { privateKeyToAccount } from "viem/accounts";
import { officialClient } from "./buyer/buyer.ts";
import { DEMO_FILE, type RunningDemo, showPurchase } from "./demo-session.ts";

if (!existsSync(DEMO_FILE)) {
  console.error("No demo is running. Start one with `make demo` in another terminal.");
  process.exit(1);
}
const demo: RunningDemo = JSON.parse(readFileSync(DEMO_FILE, "utf8"));
const pay = wrapFetchWithPayment(fetch, officialClient(privateKeyToAccount(demo.privateKey)));
await showPurchase(pay, new URL(process.argv[2] ?? "/reports/today", demo.url).href);
