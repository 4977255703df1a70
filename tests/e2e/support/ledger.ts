// Reads a paywall's ledger, as its operator does.
import assert from "node:assert/strict";
import type { Server } from "./server.ts";
import type { TestStack } from "./test-stack.ts";

export interface LedgerRow {
  id: string;
  payer: string;
  nonce: string;
  amount: string;
  state: string;
  delivery: string;
  transaction: string | null;
  [field: string]: unknown;
}

/** The JSON at an admin path, such as `ledger/totals?from=today`. */
export async function adminJson<Json>(
  stack: TestStack,
  server: Server,
  path: string,
): Promise<Json> {
  const response = await server.fetch(`/__x402/${path}`, stack.admin);
  const body = await response.text();
  assert.equal(response.status, 200, body);
  return JSON.parse(body);
}

/** The newest rows that pass a filter, such as `{ payer }`. Hex is in lower case. */
export async function ledgerRows(
  stack: TestStack,
  server: Server,
  filter: Record<string, string> = {},
): Promise<LedgerRow[]> {
  const path = `ledger?${new URLSearchParams({ limit: "1000", ...filter })}`;
  return (await adminJson<{ payments: LedgerRow[] }>(stack, server, path)).payments;
}
