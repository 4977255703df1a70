//! The messages to and from a Payer.
//!
//! During a deploy, old and new code talk to each other: add only fields that have a default.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};

use crate::time::Millis;
use crate::x402::SlotKey;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    pub slot: SlotKey,
    pub purchase: B256,
}

/// How a new payment is linked to an earlier purchase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// It has the same idempotency key.
    Key,
    /// It is for the identical request.
    Lookalike,
    /// It is for something that the purchase's pass opens.
    Pass,
}

/// What a slot says of one purchase at one revision. A time of 0 means "not any more".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub pointer: Pointer,
    pub revision: u64,
    pub lookalikes: Vec<B256>,
    pub lookalike_until: Millis,
    pub keys: Vec<B256>,
    pub key_until: Millis,
    pub pass: Option<B256>,
    pub pass_until: Millis,
    pub held_until: Millis,
    /// Until then its first attempt is in progress, so an identical request is another purchase.
    pub alive_until: Millis,
    /// If it ran the origin unpaid, that run is still unsettled.
    pub keeps_place: bool,
    /// It became an alias of this purchase, which takes over its keys.
    pub successor: Option<Pointer>,
}

impl Note {
    /// For a purchase that its slot no longer knows.
    pub fn gone(lead: &Lead) -> Self {
        Self {
            pointer: lead.pointer,
            revision: lead.revision,
            lookalikes: Vec::new(),
            lookalike_until: 0,
            keys: Vec::new(),
            key_until: 0,
            pass: None,
            pass_until: 0,
            held_until: 0,
            alive_until: 0,
            keeps_place: false,
            successor: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Claim(Box<Claim>),
    Tell(Vec<Note>),
    /// The purchase failed, and its slot could not be told.
    Stalled(Pointer),
    /// Asks, writing nothing, whether an earlier purchase may cover a request.
    Peek {
        keys: Vec<B256>,
        pass: Option<B256>,
        lookalike: B256,
    },
}

/// A new purchase asks to go ahead.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    pub note: Note,
    /// What the slots said of the leads that the last claim returned.
    pub corrections: Vec<Note>,
    /// It would run the origin unpaid, on an authorization that expires then.
    pub place_until: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Nothing stands in the way.
    Clear,
    /// These purchases may cover the request: ask their slots.
    Leads(Vec<Lead>),
    /// Every place for an unsettled run is taken. If one of them is `in_progress`, waiting may help.
    NoPlace {
        in_progress: bool,
    },
    AtCapacity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    pub pointer: Pointer,
    pub revision: u64,
    pub via: Via,
    /// It is known to have failed, even if its slot still shows a hold.
    pub stalled: bool,
}
