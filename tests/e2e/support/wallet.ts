// A browser wallet for tests. The page sees an EIP-1193 provider; the key and the chain stay here.
import type { BrowserContext } from "playwright-core";
import { toHex } from "viem";
import type { Buyer } from "../../../dev/buyer/buyer.ts";
import type { Chain } from "../../../dev/chain/chain.ts";

export interface WalletOptions {
  /** The name that it announces by EIP-6963. Without one it is only `window.ethereum`. */
  name?: string;
  /** The chains that it can switch to. Default: the buyer's. */
  chains?: Chain[];
  /** The chain that it starts on. Default: the first of `chains`. */
  chainId?: number;
}

const ICON = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1" fill="#e8833a"/></svg>',
)}`;

export class TestWallet {
  chainId: number;
  /** How many transfers it has signed. */
  signatures = 0;
  /** The methods that its user turns down. */
  readonly refuses = new Set<string>();
  /** Awaited before signing: its user making up their mind. */
  approval: Promise<unknown> | undefined;
  /** How often it has been asked to sign. */
  prompts = 0;
  readonly #buyer: Buyer;
  readonly #chains: Chain[];

  private constructor(buyer: Buyer, { chains = [buyer.token.chain], chainId }: WalletOptions) {
    this.#buyer = buyer;
    this.#chains = chains;
    this.chainId = chainId ?? chains[0]?.id ?? 1;
  }

  /** Puts the wallet in every page that `context` opens from now on. */
  static async install(
    context: BrowserContext,
    buyer: Buyer,
    options: WalletOptions = {},
  ): Promise<TestWallet> {
    const wallet = new TestWallet(buyer, options);
    const bridge = `wallet${buyer.address}`;
    await context.exposeFunction(bridge, (method: string, params: never[]) =>
      wallet.#answer(method, params).then(
        (result) => ({ result }),
        (error) => ({ error: { code: error.code, message: error.message } }),
      ),
    );
    const info = options.name && { uuid: crypto.randomUUID(), name: options.name, icon: ICON };
    await context.addInitScript(`{
      const info = ${JSON.stringify(info)};
      const provider = {
        async request({ method, params = [] }) {
          const { result, error } = await window.${bridge}(method, params);
          if (error) throw error;
          return result;
        },
      };
      window.ethereum = provider;
      if (info) addEventListener("eip6963:requestProvider", () =>
        dispatchEvent(new CustomEvent("eip6963:announceProvider", { detail: { info, provider } })));
    }`);
    return wallet;
  }

  async #answer(method: string, params: never[]): Promise<unknown> {
    if (this.refuses.has(method)) throw { code: 4001, message: "User rejected the request." };
    switch (method) {
      case "eth_chainId":
        return toHex(this.chainId);
      case "eth_requestAccounts":
        return [this.#buyer.address];
      case "wallet_switchEthereumChain": {
        const [wanted] = params as { chainId: string }[];
        this.chainId = this.#chain(Number(wanted?.chainId)).id;
        return null;
      }
      case "eth_signTypedData_v4": {
        const typedData = JSON.parse(String(params[1]));
        // As MetaMask does.
        if (typedData.domain.chainId !== this.chainId)
          throw { code: -32603, message: "wrong chain" };
        this.prompts += 1;
        await this.approval;
        this.signatures += 1;
        return this.#buyer.account.signTypedData(typedData);
      }
      default:
        return this.#chain(this.chainId).rpc(method, ...params);
    }
  }

  #chain(id: number): Chain {
    const chain = this.#chains.find((it) => it.id === id);
    if (!chain) throw { code: 4902, message: "Unrecognized chain ID." };
    return chain;
  }
}
