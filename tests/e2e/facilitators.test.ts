// How we sign in to a facilitator, what we send it, and what its failures mean for the buyer.
import assert from "node:assert/strict";
import { generateKeyPairSync, verify } from "node:crypto";
import { test } from "node:test";
import { assertCharged, assertRefused, assertSold } from "./support/claims.ts";
import { faults, inParallel, useStack } from "./support/index.ts";

const stack = await useStack();
const { origin, facilitator } = stack;
const paywall = await stack.paywall({ vars: { SETTLE_TIMEOUT_SECONDS: 6 } });
const url = paywall.url("/paid/report");

async function buyWith(vars) {
  const shop = await stack.paywall({ vars });
  const buyer = await stack.buyer();
  await assertSold(await buyer.fetch(shop.url("/paid/report")), buyer);
  assert.deepEqual(
    facilitator.calls.map(({ name }) => name),
    ["verify", "settle"],
  );
  return facilitator.calls;
}

test("a facilitator's URL may have a path, and gets a static Authorization header", async () => {
  const calls = await buyWith({
    FACILITATOR_URL: `${facilitator.url}/x402/v2//`,
    FACILITATOR_AUTH: "Bearer static-key",
  });
  for (const { name, path, headers } of calls) {
    assert.deepEqual([path, headers.authorization], [`/x402/v2/${name}`, "Bearer static-key"]);
  }
  const others = [...origin.calls, ...stack.rpc.calls].map(({ headers }) => headers);
  assert.doesNotMatch(JSON.stringify(others), /static-key/);
});

test("the static header can have another name", async () => {
  const calls = await buyWith({ FACILITATOR_AUTH_HEADER: "X-Api-Key", FACILITATOR_AUTH: "key" });
  for (const { headers } of calls) {
    assert.deepEqual([headers["x-api-key"], headers.authorization], ["key", undefined]);
  }
});

function ed25519Key() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const { d, x } = privateKey.export({ format: "jwk" });
  const pair = Buffer.concat([d, x].map((half) => Buffer.from(half, "base64url")));
  return { alg: "EdDSA", digest: null, publicKey, secret: pair.toString("base64") };
}

function es256Key(type, lineBreak = "\n") {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const secret = privateKey.export({ format: "pem", type }).replaceAll("\n", lineBreak);
  return { alg: "ES256", digest: "sha256", publicKey, secret };
}

for (const [name, { alg, digest, publicKey, secret }] of Object.entries({
  "an Ed25519 key": ed25519Key(),
  "a P-256 key in PKCS#8": es256Key("pkcs8"),
  "a P-256 key in SEC1": es256Key("sec1"),
  "a PEM pasted from JSON": es256Key("sec1", "\\n"),
})) {
  test(`CDP's token for each call is signed with ${name}`, async () => {
    const kid = "organizations/one/apiKeys/two";
    const started = Math.floor(Date.now() / 1000);
    const calls = await buyWith({
      FACILITATOR_URL: `${facilitator.url}/platform/v2/x402`,
      CDP_API_KEY_ID: kid,
      CDP_API_KEY_SECRET: secret,
    });

    const nonces = calls.map(({ name, headers }) => {
      const [, ...parts] = /^Bearer ([\w-]+)\.([\w-]+)\.([\w-]+)$/.exec(headers.authorization);
      const [header, claims, signature] = parts.map((part) => Buffer.from(part, "base64url"));
      const key = { key: publicKey, dsaEncoding: "ieee-p1363" };
      assert.ok(verify(digest, Buffer.from(`${parts[0]}.${parts[1]}`), key, signature));

      const { nonce, ...rest } = JSON.parse(header);
      assert.deepEqual(rest, { alg, typ: "JWT", kid });
      assert.match(nonce, /^[0-9a-f]{32}$/);
      const { iat } = JSON.parse(claims);
      assert.ok(started <= iat && iat <= Date.now() / 1000);
      const uris = [`POST ${new URL(facilitator.url).host}/platform/v2/x402/${name}`];
      const expected = { sub: kid, iss: "cdp", iat, nbf: iat, exp: iat + 120, uris };
      assert.deepEqual(JSON.parse(claims), expected);
      return nonce;
    });
    assert.notEqual(...nonces);
  });
}

test("the facilitator gets our own terms, and no secret, query or stray field", async () => {
  const buyer = await stack.buyer();
  const payment = await buyer.sign(`${url}?patient=alice`);
  const padded = payment.edit((envelope) => {
    envelope.accepted.extra = { name: "stray", version: "stray" };
    envelope.payload.stray = envelope.extensions.stray = "stray";
  });
  await assertSold(await padded.send(), buyer);

  const secret = payment.envelope.extensions["retry-secret"].info.token;
  for (const { body } of facilitator.calls) {
    assert.deepEqual(body.paymentRequirements, payment.envelope.accepted);
    assert.deepEqual(body.paymentPayload.payload, payment.envelope.payload);
    assert.doesNotMatch(JSON.stringify(body), new RegExp(`stray|alice|${secret}`));
  }
});

test("a facilitator's redirect is not followed, so its credentials go nowhere else", async () => {
  facilitator.on("verify", faults.reply(307, "", { location: `${origin.url}/verify` }));
  await assertRefused(await (await stack.buyer()).fetch(url), 503, "facilitator-unavailable");
  assert.equal(origin.count(), 0);
});

/** Gives each case a buyer of its own, whose calls to `endpoint` meet that fault, all at once. */
async function meet(endpoint, cases) {
  await inParallel(cases.length, async (index) => {
    const [fault, status, code] = cases[index];
    const buyer = await stack.buyer();
    facilitator.on(({ name, payer }) => name === endpoint && payer === buyer.address, fault);
    const response = await buyer.fetch(url, { method: "POST" });

    assert.equal(response.status, status, `case ${index}: ${await response.clone().text()}`);
    await assertRefused(response, status, code);
    assert.equal(response.headers.has("payment-required"), status === 402);
    assert.equal(response.headers.has("retry-after"), status === 503);
    await assertCharged(buyer);
  });
  assert.equal(origin.count(), 0);
}

test("/verify: a verdict is the buyer's 402 under any status, and all else is our 503", async () => {
  const ours = [503, "facilitator-unavailable"];
  await meet("verify", [
    [faults.refuseVerify("invalid_exact_evm_signature"), 402, "verify-failed"],
    [faults.refuseVerify("insufficient_funds", 400), 402, "verify-failed"],
    [faults.refuseVerify("kyt_risk_detected", 500), 402, "verify-failed"],
    [faults.refuseVerify("invalid_exact_evm_token_name_mismatch"), ...ours],
    [faults.reply(401, { errorType: "unauthorized" }), ...ours],
    [faults.reply(502, "<html>Bad gateway</html>"), ...ours],
    [faults.reply(200, { valid: true }), ...ours],
    [faults.reply(500, { isValid: true }), ...ours],
    [faults.rateLimit(), ...ours],
    [faults.drop(), ...ours],
    [faults.hang(), ...ours],
  ]);
  assert.equal(facilitator.count("settle"), 0);
});

const HASH = `0x${"ab".repeat(32)}`;

test("/settle: only a refusal before any broadcast is a 402", async () => {
  const refused = [402, "settle-failed"];
  await meet("settle", [
    [faults.refuseSettle("invalid_exact_evm_insufficient_balance"), ...refused],
    [faults.refuseSettle("invalid_exact_evm_signature: bad v"), ...refused],
    [faults.refuseSettle("kyt_risk_detected", { status: 400 }), ...refused],
    [faults.refuseSettle("invalid_payment_expired", { status: 412 }), ...refused],
    [
      faults.refuseSettle("invalid_exact_evm_transaction_failed", { transaction: HASH }),
      503,
      "settle-failed",
    ],
    [faults.reply(403, { error: "forbidden" }), 503, "facilitator-unavailable"],
    [faults.rateLimit(), 503, "facilitator-unavailable"],
  ]);
});

test("/settle: an answer that leaves the outcome open is never a 402", async () => {
  const ambiguous = [
    faults.refuseSettle("settlement_pending", { status: 500, transaction: HASH }),
    faults.refuseSettle("invalid_exact_evm_nonce_already_used"),
    faults.refuseSettle("invalid_exact_evm_transaction_failed"),
    faults.refuseSettle("invalid_payload", { status: 400 }),
    faults.refuseSettle("insufficient_funds", { transaction: HASH }),
    faults.refuseSettle("a reason that nobody has heard of"),
    faults.reply(504, "<html>Gateway timeout</html>"),
    faults.reply(200, { success: true }),
    faults.drop(),
    faults.hang(),
  ];
  await meet(
    "settle",
    ambiguous.map((fault) => [fault, 503, "settlement-unknown"]),
  );
});

test("/settle: a refusal after an ambiguous call says nothing about that call", async () => {
  facilitator.once("settle", faults.drop());
  facilitator.once("settle", faults.refuseSettle("insufficient_funds"));
  await assertRefused(await (await stack.buyer()).fetch(url), 503, "settlement-unknown");
});

test("/settle: whatever it answers after a real transfer, the buyer is served", async () => {
  for (const fault of [
    faults.refuseSettle("insufficient_funds"),
    faults.refuseSettle("invalid_payload", { status: 400, transaction: HASH }),
    faults.refuseSettle("invalid_exact_evm_transaction_failed", { transaction: HASH }),
    faults.lieAboutSuccess(HASH),
    faults.rateLimit(),
    faults.hang(),
  ]) {
    const buyer = await stack.buyer();
    facilitator.once("settle", faults.afterActing(fault));
    await assertSold(await buyer.fetch(url), buyer);
  }
});
