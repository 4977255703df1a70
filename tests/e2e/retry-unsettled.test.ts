// One balance can back any number of nonces, so a payer's unsettled origin runs are capped.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fetchChallenge, inParallel, tally, useStack } from "./support/index.ts";
import { Shopper, untilDecided } from "./support/shopper.ts";

const stack = await useStack();
const { origin } = stack;
const server = await stack.paywall();
const PLACES = 32;

async function signMany(shopper, count) {
  const challenge = await fetchChallenge(shopper.url);
  return inParallel(count, () => shopper.sign({ challenge }));
}

test("a wallet that can pay once and sends 200 nonces wastes at most 32 runs", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a", {}, { balance: 10_000n });
  const payments = await signMany(shopper, 200);
  const gate = origin.hold(shopper.atOrigin);
  const sent = inParallel(200, (index) => payments[index].send({ url: `/paid/${index}` }));
  await eventually(() => gate.held.length >= PLACES);
  gate.open();

  assert.equal(tally(await sent)[200], 1);
  assert.equal((await shopper.buyer.charges()).length, 1);
  assert.ok(shopper.runs.length - 1 <= PLACES, `${shopper.runs.length} runs`);
});

test("an honest wallet's 200 parallel purchases are all served", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a");
  const payments = await signMany(shopper, 200);
  // A loaded machine may miss a deadline, which the buyer answers by asking again.
  const responses = await inParallel(200, (index) =>
    untilDecided(() => payments[index].send({ url: `/paid/${index}` })),
  );

  assert.deepEqual(tally(responses), { 200: 200 });
  await shopper.assertTotals({ charges: 200, runs: 200 });
});

test("a payer's long streams do not hold up its next identical purchase", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a?bytes=9999&chunk=1&every=1000", {
    method: "POST",
  });
  const streams = await inParallel(8, async () => (await shopper.buy()).body.getReader());
  // Past ten seconds, the Payer no longer takes it for granted that a purchase is alive.
  for (let read = 0; read < 13; ) read += (await streams[7].read()).value.length;

  const next = await shopper.buy({ signal: AbortSignal.timeout(60_000) });
  assert.equal(next.status, 200);
  await Promise.all([next.body, ...streams].map((stream) => stream.cancel()));
  await shopper.assertTotals({ charges: 9, runs: 9 });
});
