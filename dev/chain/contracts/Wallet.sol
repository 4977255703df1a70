// SPDX-License-Identifier: MIT
pragma solidity ^0.8.30;

/// An ERC-1271 wallet. It accepts its owner's signature and ignores any bytes after the 65th.
contract Wallet {
    // The dev chain writes this straight to storage slot 0.
    address public owner;

    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        (bytes32 r, bytes32 s) = abi.decode(signature, (bytes32, bytes32));
        bool valid = ecrecover(digest, uint8(signature[64]), r, s) == owner;
        return valid ? this.isValidSignature.selector : bytes4(0);
    }
}
