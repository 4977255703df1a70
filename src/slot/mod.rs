//! `PaymentSlot`: the truth about one (network, asset, payer, nonce).
//!
//! One Durable Object holds one [`Slot`] record. Every rule here is a plain function of that
//! record, a message and the time; [`SlotObject`] loads, calls and saves with nothing awaited in
//! between, which is what makes a reserve atomic.
//!
//! - `admit` decides who may work on the slot, and answers everyone else.
//! - `hold` takes the holder's fenced writes.
//! - `reconcile` takes what the chain shows; `chores` plans the `alarm`.
//! - `standing` and `reports` derive everything else, so that it cannot disagree with the record.

mod admit;
mod alarm;
pub mod bound;
mod call;
mod chores;
mod hold;
mod object;
mod reconcile;
mod record;
mod reports;
mod standing;

pub use alarm::Neighbours;
pub use call::{
    Answer, Call, Change, Ending, Evidence, Grant, Presentation, Proof, Reply, Resumption, Step,
    Task, Write,
};
pub use object::SlotObject;
pub use record::{Alias, Binding, Hop, Label, PassTerms, Slot, Terms, Vouch};

use crate::outage::Outage;
use crate::x402::SlotKey;

/// The namespace of slots, as a caller sees it. After an error the call may have taken effect;
/// every call can be repeated.
pub trait Slots {
    /// `body` is a response to store.
    async fn call_slot(&self, slot: &SlotKey, call: &Call, body: &[u8]) -> Result<Reply, Outage>;
}
