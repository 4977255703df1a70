import type { IncomingMessage } from "node:http";
import type { Chain } from "../chain/chain.ts";
import { type Call, type Reply, Service } from "./service.ts";

export interface RpcCall extends Call {
  id: unknown;
  params: unknown[];
  chain: Chain;
}

interface Message {
  id: unknown;
  method: string;
  params?: unknown[];
}

/** The chain's RPC as the paywall sees it. Each message of a batch is a call of its own. */
export class RpcProxy extends Service<RpcCall> {
  readonly chain: Chain;

  constructor(chain: Chain) {
    super();
    this.chain = chain;
  }

  protected async receive({ headers }: IncomingMessage, body: Buffer): Promise<Reply> {
    const dispatch = ({ id, method, params = [] }: Message): Promise<Reply> =>
      this.dispatch({ name: method, id, params, headers, chain: this.chain });
    const sent: Message | Message[] = JSON.parse(body.toString());
    if (!Array.isArray(sent)) return dispatch(sent);

    const replies = await Promise.all(sent.map(dispatch));
    // A fault at the level of HTTP takes the whole batch with it.
    const broken = replies.find(({ status = 200, json }) => status !== 200 || json === undefined);
    return broken ?? { json: replies.map(({ json }) => json) };
  }

  protected async answer({ id, name, params }: RpcCall): Promise<Reply> {
    const response = await fetch(this.chain.url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id, method: name, params }),
    });
    return { json: await response.json() };
  }
}
