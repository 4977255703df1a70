// EIP-3009 authorizations, between their form in an x402 payment and their form in calldata.
import { type Address, decodeFunctionData, encodeFunctionData, encodePacked, type Hex } from "viem";
import { tokenAbi } from "./contracts.ts";

export interface Authorization {
  from: Address;
  to: Address;
  value: string;
  validAfter: string;
  validBefore: string;
  nonce: Hex;
}

export interface SignedAuthorization {
  authorization: Authorization;
  signature: Hex;
}

export function toCalldata({ authorization, signature }: SignedAuthorization): Hex {
  const { from, to, value, validAfter, validBefore, nonce } = authorization;
  return encodeFunctionData({
    abi: tokenAbi,
    functionName: "transferWithAuthorization",
    args: [from, to, BigInt(value), BigInt(validAfter), BigInt(validBefore), nonce, signature],
  });
}

export function fromCalldata(data: Hex): SignedAuthorization {
  const { functionName, args } = decodeFunctionData({ abi: tokenAbi, data });
  if (functionName !== "transferWithAuthorization")
    throw new Error(`not a payment: ${functionName}`);
  const [from, to, value, validAfter, validBefore, nonce] = args;
  return {
    authorization: {
      from,
      to,
      value: String(value),
      validAfter: String(validAfter),
      validBefore: String(validBefore),
      nonce,
    },
    signature:
      args.length === 7
        ? args[6]
        : encodePacked(["bytes32", "bytes32", "uint8"], [args[7], args[8], args[6]]),
  };
}
