//! What a paid request needs from outside. The Workers layer and the simulation each supply it.

use alloy_primitives::B256;

use crate::chain::Chain;
use crate::http::Head;
use crate::outage::Outage;
use crate::payer::Payers;
use crate::slot::{Binding, Slots};
use crate::time::{Clock, Millis};
use crate::x402::eip3009::Signed;
use crate::x402::facilitator::{Settled, Verdict};
use crate::x402::{Receipt, SlotKey};

/// The flow gives each call its deadline, by dropping it.
pub trait World: Clock + Slots + Payers + Facilitator + Buyer {
    fn chain(&self) -> &impl Chain;

    /// Unguessable.
    fn random(&self) -> Result<B256, Outage>;
}

pub trait Facilitator {
    async fn verify(&self, slot: &SlotKey, signed: &Signed) -> Result<Verdict, Outage>;
    async fn settle(&self, slot: &SlotKey, signed: &Signed) -> Settled;
}

pub trait Origin {
    /// A response's body, not yet read.
    type Body;

    /// Sends the buyer's request, and returns once the response's head is in.
    async fn run(&self, caller: &Caller) -> Result<OriginReply<Self::Body>, Outage>;

    /// The whole body, unless it is cut or longer than `cap`.
    async fn read(&self, body: Self::Body, cap: usize) -> Option<Vec<u8>>;
}

/// The buyer's connection. It gets one response: by `respond` or by `relay`.
pub trait Buyer: Origin {
    fn has_left(&self) -> bool;

    /// Resolves once the buyer has left.
    async fn leaves(&self);

    fn respond(&self, head: &Head, response: Response<Self::Body>, receipt: Option<&Receipt>);

    /// Streams the origin's body, copying up to `cap` bytes. When the buyer leaves it reads on, for
    /// at most `drain`. Unless the body was complete, the stream stays open for `break_off`.
    async fn relay(
        &self,
        head: &Head,
        body: Self::Body,
        receipt: &Receipt,
        cap: usize,
        drain: Millis,
    ) -> Relayed;

    /// Ends an unfinished stream in a way that the buyer cannot take for its end.
    fn break_off(&self);
}

/// Who is paying, as the origin is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub payment_id: B256,
    pub idempotency_key: B256,
}

pub struct OriginReply<Body> {
    pub head: Head,
    pub body: Body,
    /// Present if it redirects to a paid path of ours.
    pub redirect: Option<Redirect>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Redirect {
    /// The same request is sent on, and costs the same there.
    SamePrice(Binding),
    OtherPrice,
    /// The request is done, and a `GET` of its result follows.
    SeeOther,
}

pub enum Response<Body> {
    /// The origin's own error.
    Failure(Body),
    /// A redirect, without its body.
    Redirect,
    /// A stored response that the buyer has been sent before.
    Replay(Vec<u8>),
    /// A stored response, for the first time.
    Collected(Vec<u8>),
}

pub struct Relayed {
    pub end: RelayEnd,
    /// The whole body, if it was read to its end within the cap.
    pub copy: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelayEnd {
    Complete,
    BuyerLeftBeforeFirstByte,
    BuyerCut,
    OriginCut,
}
