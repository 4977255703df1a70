// The assertions that most tests end with: what was answered, and what the chain shows.
import assert from "node:assert/strict";
import type { Buyer } from "../../../dev/buyer/buyer.ts";
import { receiptOf } from "../../../dev/buyer/payment.ts";
import type { OriginCall } from "../../../dev/services/origin.ts";

export interface Refusal {
  code: string;
  message: string;
}

/** What the sample origin answers with. */
export type Echo = Pick<OriginCall, "run" | "method" | "url" | "headers"> & { body: string };

export async function assertRefused(
  response: Response,
  status: number,
  code: string,
): Promise<Refusal> {
  const text = await response.text();
  assert.equal(response.status, status, text);
  const refusal: Refusal = JSON.parse(text);
  assert.equal(refusal.code, code, text);
  assert.ok(refusal.message.length > 0);
  return refusal;
}

/** The chain shows exactly these transfers out of the buyer's wallet. */
export async function assertCharged(buyer: Buyer, ...amounts: bigint[]): Promise<void> {
  const charged = (await buyer.charges()).map(({ value }) => value);
  assert.deepEqual(charged, amounts);
}

/** A 200 from the sample origin, whose receipt names the buyer's one and only transfer. */
export async function assertSold(
  response: Response,
  buyer: Buyer,
  amount = 10_000n,
): Promise<Echo> {
  const text = await response.text();
  assert.equal(response.status, 200, text);
  const charges = (await buyer.charges()).map(({ value, transaction }) => [value, transaction]);
  assert.deepEqual(charges, [[amount, receiptOf(response)?.transaction]]);
  return JSON.parse(text);
}
