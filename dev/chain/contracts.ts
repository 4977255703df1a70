// The dev chain's contracts: their interfaces, and their code, compiled once and cached.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Hex, parseAbi } from "viem";
import { TOOLS } from "../paths.ts";

export const MULTICALL_ADDRESS = "0xcA11bde05977b3631167028862bE2a173976CA11";

export const multicallAbi = parseAbi([
  "function tryAggregate(bool, (address target, bytes callData)[]) returns ((bool, bytes)[])",
]);

export const tokenAbi = parseAbi([
  "function initialize(string name, string version, uint8 decimals)",
  "function balanceOf(address) view returns (uint256)",
  "function authorizationState(address, bytes32) view returns (bool)",
  "function mint(address to, uint256 value)",
  "function transfer(address to, uint256 value) returns (bool)",
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes)",
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, uint8, bytes32, bytes32)",
  "function cancelAuthorization(address authorizer, bytes32 nonce, bytes signature)",
  "event Transfer(address indexed from, address indexed to, uint256 value)",
  "event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce)",
  "event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce)",
]);

const NAMES = ["Token", "Multicall", "Wallet"] as const;

export async function runtimeCode(name: (typeof NAMES)[number]): Promise<Hex> {
  const sources = NAMES.map((each) => {
    const content = readFileSync(join(import.meta.dirname, "contracts", `${each}.sol`), "utf8");
    return [each, { content }];
  });
  const input = JSON.stringify({
    language: "Solidity",
    sources: Object.fromEntries(sources),
    settings: {
      evmVersion: "cancun",
      viaIR: true,
      optimizer: { enabled: true },
      outputSelection: { "*": { "*": ["evm.deployedBytecode.object"] } },
    },
  });
  const cache = join(TOOLS, `contracts-${createHash("sha256").update(input).digest("hex")}.json`);
  if (!existsSync(cache)) await compile(input, cache);
  const { contracts } = JSON.parse(readFileSync(cache, "utf8"));
  return `0x${contracts[name][name].evm.deployedBytecode.object}`;
}

async function compile(input: string, cache: string): Promise<void> {
  const { default: solc } = await import("solc");
  const output: string = solc.compile(input);
  const problems: { severity: string; formattedMessage: string }[] =
    JSON.parse(output).errors ?? [];
  const error = problems.find(({ severity }) => severity === "error");
  if (error) throw new Error(error.formattedMessage);
  // Renamed into place, since test files run side by side.
  mkdirSync(TOOLS, { recursive: true });
  writeFileSync(`${cache}.${process.pid}`, output);
  renameSync(`${cache}.${process.pid}`, cache);
}
