// Buys one URL: PRIVATE_KEY=0x... node buy.ts https://shop.example/reports/annual
import { x402Client } from "@x402/core/client";
import type { Hex } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { payingFetch, RequestBoundScheme } from "x402-edge-guard/buyer";

const [url] = process.argv.slice(2);
if (!url || !process.env.PRIVATE_KEY) throw new Error("Usage: PRIVATE_KEY=0x... node buy.ts <url>");

const account = privateKeyToAccount(process.env.PRIVATE_KEY as Hex);
const client = new x402Client().register("eip155:*", new RequestBoundScheme(account));

const response = await payingFetch(client)(url);
console.log(response.status, await response.text());
process.exitCode = response.ok ? 0 : 1;
