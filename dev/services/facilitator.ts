import type { IncomingMessage } from "node:http";
import { x402Facilitator } from "@x402/core/facilitator";
import type { Network, PaymentPayload, PaymentRequirements } from "@x402/core/types";
import type { FacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme } from "@x402/evm/exact/facilitator";
import { ExactEvmSchemeV1 } from "@x402/evm/exact/v1/facilitator";
import { EVM_NETWORK_CHAIN_ID_MAP } from "@x402/evm/v1";
import { concat, encodeFunctionData, type Hex } from "viem";
import type { SignedAuthorization } from "../chain/authorization.ts";
import { type Chain, randomAddress } from "../chain/chain.ts";
import { type Call, type Reply, Service } from "./service.ts";

export interface FacilitatorCall extends Call {
  /** With any base path, as a CDP token would name it. */
  path: string;
  /** Absent for /supported, like the fields below, which are read from it. */
  body?: {
    x402Version: number;
    paymentPayload: PaymentPayload;
    paymentRequirements: PaymentRequirements;
  };
  payment?: SignedAuthorization;
  payer?: string;
  network?: string;
}

const SENDERS = 8;

/** The official facilitator, v2 and v1. Calls are named "verify", "settle" and "supported". */
export class Facilitator extends Service<FacilitatorCall> {
  /** How long /settle waits for a receipt before it answers `settlement_pending`. */
  receiptTimeoutMs: number | undefined;
  readonly #official = new x402Facilitator();

  /** Starts settling on one more chain. */
  serve(chain: Chain): void {
    const signer = this.#signer(chain);
    const v1Names = Object.entries(EVM_NETWORK_CHAIN_ID_MAP)
      .filter(([, id]) => id === chain.id)
      .map(([name]) => name as Network);
    this.#official.register(chain.network, new ExactEvmScheme(signer));
    if (v1Names.length > 0) this.#official.registerV1(v1Names, new ExactEvmSchemeV1(signer));
  }

  override heal(): void {
    super.heal();
    this.receiptTimeoutMs = undefined;
  }

  protected receive({ url: path = "", headers }: IncomingMessage, sent: Buffer): Promise<Reply> {
    const body: FacilitatorCall["body"] = sent.length ? JSON.parse(sent.toString()) : undefined;
    const payment = body?.paymentPayload?.payload as SignedAuthorization | undefined;
    return this.dispatch({
      name: path.slice(path.lastIndexOf("/") + 1),
      path,
      headers,
      body,
      payment,
      payer: payment?.authorization?.from,
      network: body?.paymentRequirements?.network,
    });
  }

  protected async answer({ name, body }: FacilitatorCall): Promise<Reply> {
    if (name === "supported") return { json: this.#official.getSupported() };
    if (body && (name === "verify" || name === "settle")) {
      return { json: await this.#official[name](body.paymentPayload, body.paymentRequirements) };
    }
    return { status: 404, json: { error: "no such endpoint" } };
  }

  #signer(chain: Chain): FacilitatorEvmSigner {
    const { client } = chain;
    const senders = Array.from({ length: SENDERS }, randomAddress);
    let sent = 0;
    const sendTransaction: FacilitatorEvmSigner["sendTransaction"] = async ({ to, data }) => {
      // A real wallet's gas estimate refuses a doomed transaction in the same way.
      await client.call({ to, data });
      return chain.broadcast({ from: senders[sent++ % SENDERS], to, data });
    };
    return {
      getAddresses: () => senders,
      getCode: (args) => client.getCode(args),
      readContract: (args) => client.readContract(args as never),
      verifyTypedData: (args) => client.verifyTypedData(args as never),
      sendTransaction,
      writeContract: ({ address, dataSuffix = "0x", ...call }) => {
        const data: Hex = concat([encodeFunctionData(call as never), dataSuffix]);
        return sendTransaction({ to: address, data });
      },
      waitForTransactionReceipt: ({ hash }) => chain.receipt(hash, this.receiptTimeoutMs),
    };
  }
}
