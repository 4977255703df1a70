//! A paid request as the rules see it, and the checks that need no outside call.

use alloy_primitives::{B256, U256};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Redirect;
use crate::chain::Policy;
use crate::config::{Config, Sale};
use crate::hash::{self, sha256};
use crate::http::Head;
use crate::pass;
use crate::refusal::{Code, Refusal};
use crate::route::{self, Match};
use crate::slot::bound::resource_hash;
use crate::slot::{Binding, Label, Terms};
use crate::time::{self, Millis, SECOND};
use crate::x402::eip3009::Signed;
use crate::x402::payment::Payment;
use crate::x402::{SlotKey, request_context};

/// The life that a new payment needs.
const MIN_LIFE: Millis = 10 * SECOND;
/// How far a buyer's clock may run ahead of ours.
const CLOCK_SLACK: Millis = 120 * SECOND;
const MAX_KEY_BYTES: usize = 255;

/// The request that we serve. A payment's own `resource` is unsigned, so it is never read.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub url: Url,
    body_digest: B256,
    /// A hash of the headers that can change a response.
    variant: B256,
    idempotency_keys: Vec<String>,
}

impl Request {
    pub fn new(
        method: String,
        url: Url,
        header: impl Fn(&str) -> Option<String>,
        body: &[u8],
    ) -> Self {
        let [authorization, cookie, range] =
            ["authorization", "cookie", "range"].map(|name| header(name).unwrap_or_default());
        // A retry carries the pass that its first attempt bought.
        let cookie = pass::cookies::of_origin(&cookie);
        // The header's standard form is a quoted string, and most clients leave the quotes out.
        let in_header = header("idempotency-key").map(|key| key.trim_matches('"').to_owned());
        Self {
            method,
            url,
            body_digest: sha256(body),
            variant: hash::tagged(
                "variant",
                &[authorization.as_bytes(), cookie.as_bytes(), range.as_bytes()],
            ),
            idempotency_keys: in_header.into_iter().chain(key_in_body(body)).collect(),
        }
    }

    /// The request digest is public, through the `request-context` extension.
    pub fn digest(&self, amount: U256) -> B256 {
        self.binding(&self.url, amount).request
    }

    /// None of the digest's parts can hold a line break.
    fn binding(&self, url: &Url, amount: U256) -> Binding {
        let request =
            sha256(format!("{}\n{url}\n{}\n{amount}", self.method, hex::encode(self.body_digest)));
        let lookalike = hash::tagged("lookalike", &[&request.0, &self.variant.0]);
        Binding { request, lookalike, resource: resource_hash(url.as_str()) }
    }

    /// What a response means for the payment, if it redirects to a paid path of ours.
    pub fn redirect(&self, head: &Head, order: &Order, config: &Config) -> Option<Redirect> {
        let method = match head.status {
            307 | 308 => &self.method,
            301 | 302 if self.method != "POST" => &self.method,
            303 if route::is_safe(&self.method) => &self.method,
            301..=303 => "GET",
            _ => return None,
        };
        let mut target = self.url.join(head.header("location")?).ok()?;
        target.set_fragment(None);
        let is_ours = target.host() == self.url.host() && target.port() == self.url.port();
        let Ok(Match::Paid(sale)) = config.routes.find(method, target.path()) else { return None };

        let paid = order.signed.authorization.value;
        let same_price = sale
            .offer(order.slot.chain_id)
            .is_some_and(|offer| offer.token.address == order.slot.asset && offer.amount == paid);
        // The payment keeps its terms when it moves, so a pass moves only within its own route.
        let same_goods = match pass::terms(&sale, &config.routes, method, &target) {
            Some(_) => order.terms.pass.is_some() && sale.pattern == order.label.route,
            None => order.terms.pass.is_none(),
        };
        is_ours.then(|| match (method == self.method, same_price && same_goods) {
            (false, _) => Redirect::SeeOther,
            (true, true) => Redirect::SamePrice(self.binding(&target, paid)),
            (true, false) => Redirect::OtherPrice,
        })
    }
}

fn key_in_body(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Body {
        idempotency_key: Value,
    }

    // serde would also read an array's first element as the field.
    let object = Some(body).filter(|body| body.trim_ascii_start().starts_with(b"{"))?;
    match serde_json::from_slice::<Body>(object).ok()?.idempotency_key {
        Value::String(key) => Some(key),
        Value::Number(key) => Some(key.to_string()),
        _ => None,
    }
}

#[derive(Debug, Clone)]
pub struct Order {
    pub slot: SlotKey,
    pub signed: Signed,
    /// The hash of the retry secret.
    pub secret: Option<B256>,
    pub binding: Binding,
    /// The hashes of the idempotency keys.
    pub keys: Vec<B256>,
    pub terms: Terms,
    pub label: Label,
    /// Why this cannot be a new payment. One that its slot knows is answered all the same, even
    /// if it has expired or the price has changed.
    pub objection: Option<Refusal>,
    pub policy: Policy,
    pub origin_timeout: Millis,
    pub settle_timeout: Millis,
    pub store_cap: usize,
}

impl Order {
    pub fn new(
        request: &Request,
        payment: Payment,
        sale: &Sale,
        config: &Config,
        now: Millis,
    ) -> Result<Self, Refusal> {
        let network = config.network(payment.slot.chain_id).ok_or(Code::UnsupportedPayment)?;
        let token = network.token(payment.slot.asset).ok_or(Code::UnsupportedPayment)?;
        // Of two prices in different tokens, we cannot tell the dearer.
        let reached = Sale::reached_by(&config.routes, &request.method, request.url.path());
        if !reached.is_some_and(|sales| sales.iter().all(|other| other.shares_unit_with(sale))) {
            return Err(Code::AmbiguousPath.into());
        }
        let binding = request.binding(&request.url, payment.signed.authorization.value);

        // All spellings share one space, and a request may carry several.
        let mut keys = Vec::new();
        for key in
            request.idempotency_keys.iter().chain(&payment.identifier).filter(|key| !key.is_empty())
        {
            if key.len() > MAX_KEY_BYTES {
                return Err(Code::InvalidIdempotencyKey.into());
            }
            keys.push(hash::tagged("idempotency key", &[key.as_bytes()]));
        }
        keys.sort();
        keys.dedup();

        Ok(Self {
            objection: objection(&payment, &binding, sale, now),
            slot: payment.slot,
            signed: payment.signed,
            secret: payment.secret,
            binding,
            keys,
            terms: Terms {
                flow: sale.flow(&request.method),
                safe: route::is_safe(&request.method),
                max_runs: sale.max_runs,
                replay_window: sale.replay_window,
                pass: pass::terms(sale, &config.routes, &request.method, &request.url),
            },
            label: Label {
                route: sale.pattern.clone(),
                method: request.method.clone(),
                symbol: token.symbol.clone(),
                decimals: token.decimals,
            },
            policy: network.node.policy,
            origin_timeout: sale.origin_timeout,
            settle_timeout: config.settle_timeout,
            store_cap: sale.max_stored_bytes,
        })
    }
}

fn objection(payment: &Payment, binding: &Binding, sale: &Sale, now: Millis) -> Option<Refusal> {
    let Payment { slot, signed: Signed { authorization, .. }, salt, .. } = payment;
    let Some(offer) = sale.offer(slot.chain_id).filter(|offer| offer.token.address == slot.asset)
    else {
        return Some(Code::UnsupportedPayment.into());
    };
    let longest_life = time::from_secs(sale.listing.max_timeout_secs) + CLOCK_SLACK;
    let is_tagged = request_context::is_tagged(&slot.nonce);
    let commits_to_request =
        || salt.is_some_and(|salt| request_context::nonce(&binding.request, &salt) == slot.nonce);

    Some(if authorization.to != offer.pay_to {
        Code::RecipientMismatch.saying(format_args!("pay {}", offer.pay_to))
    } else if authorization.value != offer.amount {
        Code::AmountMismatch
            .saying(format_args!("it is for {} units, not {}", authorization.value, offer.amount))
    } else if time::from_secs(authorization.valid_after_secs) > now {
        Code::NotYetValid.into()
    } else if authorization.expires_at() < now + MIN_LIFE {
        Code::NonceExpired.into()
    } else if authorization.expires_at() > now + longest_life {
        Code::ValidTooLong.into()
    } else if is_tagged && !commits_to_request() {
        Code::RequestContextMismatch.into()
    } else if !is_tagged && sale.listing.requires_request_context {
        Code::RequestContextRequired.into()
    } else {
        return None;
    })
}
