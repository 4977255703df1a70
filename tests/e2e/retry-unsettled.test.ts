// One balance can back any number of nonces, so a payer's unsettled origin runs are capped.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fetchChallenge, inParallel, tally, useStack } from "./support/index.ts";
import { Shopper, untilDecided } from "./support/shopper.ts";

const stack = await useStack();
const { origin, facilitator } = stack;
const server = await stack.paywall({
  routes: [{ pattern: "/paid/*", price: "$0.01", origin_timeout_seconds: 120 }],
});
const PLACES = 32;

/**
 * Sends 200 payments without waiting for their answers, as fast as the facilitator verifies them.
 * The origin answers none until twice as many have arrived as there are places.
 */
async function flood(shopper, send) {
  const challenge = await fetchChallenge(shopper.url);
  const gate = origin.hold(shopper.atOrigin);
  const verified = () => facilitator.count((call) => call.name === "verify" && "reply" in call);
  const responses = [];
  for (let index = 0; index < 200; index++) {
    await eventually(() => verified() >= index - 8);
    if (index === 2 * PLACES) {
      await eventually(() => gate.held.length >= PLACES);
      assert.equal(gate.held.length, PLACES);
      gate.open();
    }
    const payment = await shopper.sign({ challenge });
    responses.push(send(() => payment.send({ url: `/paid/${index}` })));
  }
  return Promise.all(responses);
}

test("a wallet that can pay once and sends 200 nonces wastes at most 32 runs", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a", {}, { balance: 10_000n });
  const responses = await flood(shopper, (send) => send());

  assert.equal(tally(responses)[200], 1);
  assert.equal((await shopper.buyer.charges()).length, 1);
  assert.ok(shopper.runs.length - 1 <= PLACES, `${shopper.runs.length} runs`);
});

test("an honest wallet's 200 parallel purchases are all served", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a");
  // A loaded machine may miss a deadline, which the buyer answers by asking again.
  assert.deepEqual(tally(await flood(shopper, untilDecided)), { 200: 200 });
  await shopper.assertTotals({ charges: 200, runs: 200 });
});

test("a payer's long streams do not hold up its next identical purchase", async () => {
  const shopper = await Shopper.create(stack, server, "/paid/a?bytes=9999&chunk=1&every=1000", {
    method: "POST",
  });
  const streams = await inParallel(8, async () =>
    (await untilDecided(() => shopper.buy())).body.getReader(),
  );
  // Past ten seconds, the Payer no longer takes it for granted that a purchase is alive.
  for (let read = 0; read < 13; ) read += (await streams[7].read()).value.length;

  const next = await shopper.buy({ signal: AbortSignal.timeout(60_000) });
  assert.equal(next.status, 200);
  await Promise.all([next.body, ...streams].map((stream) => stream.cancel()));
  await shopper.assertTotals({ charges: 9, runs: 9 });
});
