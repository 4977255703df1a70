//! The holder's side of a hold: fenced writes, and a lease that outlasts each outside call.

use alloy_primitives::B256;

use super::{Gate, World};
use crate::payer::{self, Note};
use crate::refusal::{Code, Refusal};
use crate::slot::{Answer, Call, Change, Ending, Evidence, Grant, Reply, Step, Write};
use crate::time::{Millis, SECOND};
use crate::x402::{Receipt, SlotKey};

/// How much longer than the work a lease runs, for the write that follows the work.
const LEASE_MARGIN: Millis = 5 * SECOND;
/// The least work that a lease is asked for.
pub(super) const SHORT_WORK: Millis = 10 * SECOND;

pub(super) fn lease_for(work: Millis) -> Millis {
    work.max(SHORT_WORK) + LEASE_MARGIN
}

/// A bid for a hold, and the slot's reply.
pub(super) struct Attempt {
    pub token: B256,
    /// When work under the lease must be over, if it was granted.
    pub work_until: Millis,
    pub reply: Reply,
}

pub(super) struct Hold<'a, W> {
    gate: &'a Gate<'a, W>,
    token: B256,
    sequence: u32,
    work_until: Millis,
    pub grant: Grant,
    /// The body of the grant's stored response.
    pub stored_body: Vec<u8>,
    /// Goes to the slot with the next write.
    pub evidence: Evidence,
    pub note: Note,
    pub receipt: Option<Receipt>,
}

impl<'a, W: World> Hold<'a, W> {
    pub(super) fn new(gate: &'a Gate<'a, W>, attempt: Attempt) -> Result<Self, Refusal> {
        let Attempt { token, work_until, reply } = attempt;
        let Reply { answer: Answer::Granted(grant), note: Some(note), receipt, body } = reply
        else {
            return Err(unexpected());
        };
        Ok(Self {
            gate,
            token,
            sequence: 0,
            work_until,
            grant: *grant,
            stored_body: body,
            evidence: Evidence::default(),
            note,
            receipt,
        })
    }

    pub(super) fn slot(&self) -> SlotKey {
        self.note.pointer.slot
    }

    /// How long work may still run. It counts from before the write was sent, so a slow write
    /// shortens the work and never lets it outlive the lease.
    pub(super) fn time_left(&self) -> Millis {
        self.work_until.saturating_sub(self.gate.world.now())
    }

    /// Records that `step` is about to happen, and may take `work`.
    pub(super) async fn step(&mut self, step: Step, work: Millis) -> Result<(), Refusal> {
        let asked_at = self.gate.world.now();
        self.write(Change::Step { step, lease: lease_for(work) }, &[]).await?;
        self.work_until = asked_at + work.max(SHORT_WORK);
        Ok(())
    }

    /// Renews the lease, unless it already has room for `work`.
    pub(super) async fn make_room(&mut self, work: Millis) -> Result<(), Refusal> {
        if self.time_left() >= work {
            Ok(())
        } else {
            self.step(Step::Wait, work + SHORT_WORK).await
        }
    }

    /// Gives the hold up, and tells the Payer before the buyer can hear of it and retry.
    /// If the slot cannot be told, the lease runs out and the alarm takes over.
    pub(super) async fn end(&mut self, ending: Ending, body: &[u8]) -> Result<(), Refusal> {
        let failed = !matches!(ending, Ending::Delivered(_));
        let ended = self.write(Change::End(ending), body).await;
        let told = ended.is_ok() && self.tell_payer().await;
        if failed && !told {
            let _ = self.gate.call_payer(&payer::Call::Stalled(self.note.pointer)).await;
        }
        ended
    }

    /// Ends the hold and passes `refusal` on, with the receipt if the payment was charged.
    pub(super) async fn give_up(&mut self, ending: Ending, refusal: Refusal) -> Refusal {
        let _ = self.end(ending, &[]).await;
        refusal.with_receipt(self.receipt.clone())
    }

    pub(super) async fn tell_payer(&self) -> bool {
        let (mut note, order) = (self.note.clone(), self.gate.order);
        // A retry's keys belong to this purchase too, unlike those of another request under its pass.
        if self.grant.request == Some(order.binding.request) {
            note.keys.extend(order.keys.iter().filter(|key| !self.note.keys.contains(key)));
        }
        self.gate.call_payer(&payer::Call::Tell(vec![note])).await.is_ok()
    }

    async fn write(&mut self, change: Change, body: &[u8]) -> Result<(), Refusal> {
        self.sequence += 1;
        let write = Write {
            token: self.token,
            sequence: self.sequence,
            evidence: self.evidence.clone(),
            change,
        };
        let reply = self.gate.call_slot(&self.slot(), &Call::Write(Box::new(write)), body).await?;
        if let Some(note) = reply.note {
            (self.note, self.receipt, self.evidence) = (note, reply.receipt, Evidence::default());
        }
        match reply.answer {
            Answer::Written => Ok(()),
            Answer::Denied(code) => Err(code.into()),
            _ => {
                self.work_until = 0;
                Err(Code::StoreUnavailable.caused_by("the hold was lost"))
            }
        }
    }
}

pub(super) fn unexpected() -> Refusal {
    Code::StoreUnavailable.caused_by("a Durable Object gave an answer that does not fit the call")
}
