//! The public operations, for other Workers that bind the namespace.
//!
//! They work on the same record as the paywall, so a payment cannot be spent once at each.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};
use url::Url;

use super::admit::Bid;
use super::call::Ending;
use super::object::SlotObject;
use super::record::{Binding, Door, Label, Purchase, Slot, Terms};
use super::standing::Standing;
use crate::hash;
use crate::outage::Outage;
use crate::refusal::Code;
use crate::storage::Storage;
use crate::time::{self, Clock, Millis};
use crate::x402::{Flow, SlotKey};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reserve {
    pub network: String,
    pub asset: String,
    pub payer: String,
    pub nonce: String,
    pub resource: String,
    /// Unix seconds.
    pub expires_at: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub token: String,
}

#[derive(Debug, Clone)]
pub enum Operation {
    Reserve(Reserve),
    Release(Release),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Outcome {
    Reserved { token: B256 },
    Denied { code: Code, message: String },
    Released,
    NotHeld,
}

impl Operation {
    /// Reads the body of a `POST` to `path`.
    pub fn parse(path: &str, body: &[u8]) -> Result<Self, Outcome> {
        let mut json = serde_json::Deserializer::from_slice(body);
        match path {
            "/v1/reserve" => serde_path_to_error::deserialize(&mut json).map(Self::Reserve),
            "/v1/release" => serde_path_to_error::deserialize(&mut json).map(Self::Release),
            _ => return Err(Code::NotFound.into()),
        }
        .map_err(bad_request)
    }
}

impl From<Code> for Outcome {
    fn from(code: Code) -> Self {
        Self::Denied { code, message: code.message().into() }
    }
}

fn bad_request(cause: impl std::fmt::Display) -> Outcome {
    Outcome::Denied { code: Code::BadRequest, message: cause.to_string() }
}

/// What ties a payment to a resource at either door. A URL counts in its WHATWG form.
pub fn resource_hash(resource: &str) -> B256 {
    let canonical = Url::parse(resource).map(String::from);
    hash::tagged("resource", &[canonical.as_deref().unwrap_or(resource).as_bytes()])
}

impl<S: Storage, C: Clock> SlotObject<'_, S, C> {
    /// `token` is random, and fences the hold if the operation takes one.
    pub async fn operate(&self, operation: &Operation, token: B256) -> Result<Outcome, Outage> {
        let decide = |slot: &mut Slot, now| {
            slot.revise(|slot| match operation {
                Operation::Reserve(reserve) => {
                    slot.reserve(reserve, token, now).unwrap_or_else(|denied| denied)
                }
                Operation::Release(release) => slot.release(release, now),
            })
        };
        self.transact(&[], decide).await
    }
}

impl Slot {
    fn reserve(&mut self, call: &Reserve, token: B256, now: Millis) -> Result<Outcome, Outcome> {
        let key = SlotKey::parse(&call.network, &call.asset, &call.payer, &call.nonce)
            .map_err(bad_request)?;
        if key != self.key {
            return Err(bad_request(format_args!("this call belongs to the object named {key}")));
        }
        let expires_at = time::from_secs(call.expires_at);
        if expires_at <= now {
            return Err(Code::NonceExpired.into());
        }
        let resource = resource_hash(&call.resource);
        let binding = Binding { request: resource, lookalike: resource, resource };

        let id = match self.live_purchase(Door::BoundWorker, &binding, now)? {
            Some(live) if live.binding != Some(binding) => {
                return Err(Code::NonceResourceMismatch.into());
            }
            Some(live) => live.id,
            None => self.open_for_bound_worker(binding, token, now),
        };
        let is_free =
            self.purchase(id).is_some_and(|it| self.standing(it, now) != Standing::Delivered);
        if self.facts.hold.is_some() || !is_free {
            return Err(Code::NonceAlreadyReserved.into());
        }
        if let Some(purchase) = self.purchase_mut(id) {
            purchase.reserved_until = purchase.reserved_until.max(expires_at);
        }
        self.take_hold(id, Bid { token, lease: expires_at - now }, false, now);
        Ok(Outcome::Reserved { token })
    }

    fn open_for_bound_worker(&mut self, binding: Binding, token: B256, now: Millis) -> B256 {
        let id = hash::tagged("purchase", &[&token.0]);
        let terms =
            Terms { flow: Flow::Upfront, safe: false, max_runs: 1, replay_window: 0, pass: None };
        let label = Label {
            route: String::new(),
            method: String::new(),
            symbol: String::new(),
            decimals: 0,
        };
        let purchase = Purchase::new(id, Door::BoundWorker, id, terms, label, now);
        self.facts.purchases.push(Purchase { binding: Some(binding), ..purchase });
        id
    }

    fn release(&mut self, call: &Release, now: Millis) -> Outcome {
        match self.facts.hold.clone().filter(|hold| call.token.parse() == Ok(hold.token)) {
            Some(hold) => {
                self.end(&hold, &Ending::Failed, 0, now);
                Outcome::Released
            }
            None => Outcome::NotHeld,
        }
    }
}
