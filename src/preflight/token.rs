//! Is the token on chain the one that we ask buyers to sign for?

use alloy_primitives::Bytes;
use alloy_sol_types::{SolCall, sol};
use futures_util::future::{join, join3};
use serde_json::json;

use super::node::unused_slot;
use super::{Check, Target};
use crate::chain::rpc::{Rpc, Transport};
use crate::chain::{BlockTag, Chain};
use crate::outage::Outage;
use crate::x402::eip3009;
use crate::x402::network::Token;

pub(super) const MAX_CALLS: usize = 5;

sol! {
    function DOMAIN_SEPARATOR() returns (bytes32);
    function decimals() returns (uint8);
    function name() returns (string);
    function version() returns (string);
}

pub(super) async fn check(target: &Target<'_>, node: &Rpc<impl Transport>, token: &Token) -> Check {
    let finding = compare(target, node, token).await.unwrap_or_else(|outage| {
        Check::fail(
            format!("{} does not answer as an EIP-3009 token: {}.", token.address, target.quote(&outage)),
            "In TOKENS, give the address on this network of a token that has transferWithAuthorization.",
        )
    });
    finding.named(format!("token {}", token.symbol))
}

async fn compare(
    target: &Target<'_>,
    node: &Rpc<impl Transport>,
    token: &Token,
) -> Result<Check, Outage> {
    let (state, decimals, separator) = join3(
        node.is_spent(&unused_slot(target, token.address), BlockTag::Latest),
        read(node, token, decimalsCall {}),
        read(node, token, DOMAIN_SEPARATORCall {}),
    )
    .await;
    let decimals = state.and(decimals)?;
    if decimals != token.decimals {
        return Ok(Check::fail(
            format!(
                "The token has {decimals} decimals, not {}, so every price is wrong.",
                token.decimals
            ),
            format!("In TOKENS, set decimals = {decimals}."),
        ));
    }

    let ours = format!("name {:?} and version {:?}", token.name, token.version);
    let domain_of = |token: &Token| eip3009::domain(target.network.chain_id, token).separator();
    if separator == Ok(domain_of(token)) {
        return Ok(Check::pass(format!(
            "The token has {decimals} decimals, and its EIP-712 domain has {ours}."
        )));
    }

    // The separator decides. These two only tell the seller what to write.
    let (name, version) =
        join(read(node, token, nameCall {}), read(node, token, versionCall {})).await;
    let stated = Token {
        name: name.unwrap_or_else(|_| token.name.clone()),
        version: version.unwrap_or_else(|_| token.version.clone()),
        ..token.clone()
    };
    let set_stated =
        format!("In TOKENS, set name = {:?} and version = {:?}.", stated.name, stated.version);
    let wrong =
        format!("The token's EIP-712 domain does not have {ours}, so no signature is valid.");
    Ok(match separator {
        Ok(separator) if separator == domain_of(&stated) => Check::fail(wrong, set_stated),
        Ok(_) => {
            Check::fail(wrong, "In TOKENS, set name and version as the contract's source has them.")
        }
        Err(_) => Check::warn(
            format!("The token gave no DOMAIN_SEPARATOR, so {ours} cannot be confirmed."),
            if stated == *token { "Make one real purchase.".into() } else { set_stated },
        ),
    })
}

async fn read<C: SolCall>(
    node: &Rpc<impl Transport>,
    token: &Token,
    call: C,
) -> Result<C::Return, Outage> {
    let call = json!({ "to": token.address, "data": Bytes::from(call.abi_encode()) });
    let answer: Bytes = node.call("eth_call", json!([call, "latest"])).await?;
    C::abi_decode_returns(&answer).map_err(|_| Outage(format!("it has no {}", C::SIGNATURE)))
}
