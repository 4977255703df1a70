// A Worker that binds the slots, and takes a new payment on each request.
import { Guard, type Payment } from "../../js/client/index.ts";
import type { Handler, Namespace } from "./runtime.ts";

const ADDRESS = `0x${"11".repeat(20)}`;

function newPayment(): Payment {
  return {
    network: "eip155:84532",
    asset: ADDRESS,
    payer: ADDRESS,
    nonce: `0x${crypto.randomUUID().replaceAll("-", "").repeat(2)}`,
    resource: "https://shop.example/report",
    expiresAt: Math.floor(Date.now() / 1000) + 300,
    secret: crypto.randomUUID(),
  };
}

async function reserveByHand(slots: Namespace, payment: Payment): Promise<boolean> {
  const { network, asset, payer, nonce } = payment;
  const slot = slots.getByName([network, asset, payer, nonce].join("/"));
  const init = { method: "POST", body: JSON.stringify(payment) };
  const answer = await (await slot.fetch("http://slot/v1/reserve", init)).json();
  return (answer as { status: string }).status === "reserved";
}

async function useClient(
  slots: Namespace,
  payment: Payment,
  storedBytes: number,
): Promise<boolean> {
  const guard = new Guard(slots);
  const hold = await guard.reserve(payment);
  if (hold.status !== "reserved" || !storedBytes) return hold.status === "reserved";
  await hold.complete({ response: new Response(new Uint8Array(storedBytes)) });
  const replay = await guard.replay(payment);
  if (replay.status !== "replayed") return false;
  return (await replay.response.arrayBuffer()).byteLength === storedBytes;
}

export default {
  async fetch({ url }, { SLOTS }) {
    const { pathname, searchParams } = new URL(url);
    const worked = await (pathname === "/by-hand"
      ? reserveByHand(SLOTS, newPayment())
      : useClient(SLOTS, newPayment(), Number(searchParams.get("store"))));
    return new Response(null, { status: worked ? 200 : 500 });
  },
} satisfies Handler<{ SLOTS: Namespace }>;
