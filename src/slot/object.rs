//! Runs the slot's rules against storage: calls, and the alarm.
//!
//! Storage holds the record under `slot` and a response's body under `body/<part>`.

use super::call::{Answer, Call, Reply};
use super::record::{FORMAT, Slot, Stored};
use crate::chain::{self, Chain, Policy, Scope};
use crate::ledger::Ledger;
use crate::outage::Outage;
use crate::payer::{self, Payers};
use crate::storage::{self, Storage};
use crate::time::{Clock, MINUTE, Millis, SECOND};
use crate::x402::SlotKey;

const RECORD: &str = "slot";
/// A stored value may have 2 MB.
const BODY_PART_BYTES: usize = 1 << 20;
/// The pause between a change and the alarm: long enough for a usual purchase to be over by then.
const ALARM_DELAY: Millis = 5 * SECOND;
const CALL_DEADLINE: Millis = 10 * SECOND;

/// What the alarm talks to.
pub trait Neighbours: Payers + Ledger {
    fn chain(&self, chain_id: u64) -> Result<(impl Chain, Policy), Outage>;
}

pub struct SlotObject<'a, S, C> {
    pub key: SlotKey,
    pub storage: &'a S,
    pub clock: &'a C,
}

impl<S: Storage, C: Clock> SlotObject<'_, S, C> {
    /// `body` is the body of a response to store.
    pub async fn call(&self, call: &Call, body: &[u8]) -> Result<Reply, Outage> {
        let (mut reply, stored) =
            self.transact(body, |slot, now| slot.reply_to(call, body.len(), now)).await?;
        if let Some(stored) = stored {
            reply.body = self.read_body(&stored)?;
        }
        Ok(reply)
    }

    /// Decides, saves and sees to the alarm, with no other event in between.
    pub(super) async fn transact<T>(
        &self,
        body: &[u8],
        decide: impl FnOnce(&mut Slot, Millis) -> T,
    ) -> Result<T, Outage> {
        let now = self.clock.now();
        let before = self.load()?;
        let mut slot = before.clone();
        slot.revise(|slot| slot.pass_time(now));
        let result = decide(&mut slot, now);

        if slot != before {
            self.save(&before, &slot, body)?;
        }
        if slot.revision != before.revision {
            self.storage.wake_within(ALARM_DELAY, now).await?;
        } else if slot.revision > 0 {
            // The platform drops an alarm that keeps failing.
            self.storage.wake_within(ALARM_DELAY.max(slot.next_due(now) - now), now).await?;
        }
        Ok(result)
    }

    /// Does the chores that are due, and returns the outages that it met; those are tried again.
    pub async fn alarm(&self, neighbours: &impl Neighbours) -> Result<Vec<Outage>, Outage> {
        let now = self.clock.now();
        let slot = self.update(|slot| slot.revise(|slot| slot.pass_time(now)))?;
        let mut outages = Vec::new();

        if !slot.is_finished(now) {
            // Armed before any outside call, in case we do not come back from one.
            self.storage.set_alarm(now + MINUTE).await?;
            // A buyer's retry may be on its way, so a debt does not wait for a slow node.
            outages.extend(self.tell_payer(neighbours).await.err());
            if slot.look_due().is_some_and(|due| due <= now) {
                outages.extend(self.look(&slot, neighbours).await.err());
            }
            let copies = [self.tell_payer(neighbours).await, self.tell_ledger(neighbours).await];
            let failed = copies.iter().any(Result::is_err);
            outages.extend(copies.into_iter().filter_map(Result::err));
            self.update(|slot| {
                slot.chores.failed_copies =
                    if failed { slot.chores.failed_copies.saturating_add(1) } else { 0 };
            })?;
        }

        let (slot, now) = (self.load()?, self.clock.now());
        if slot.is_finished(now) {
            self.storage.delete_all().await?;
        } else {
            self.storage.set_alarm(slot.next_due(now).max(now + SECOND / 10)).await?;
        }
        Ok(outages)
    }

    async fn look(&self, slot: &Slot, neighbours: &impl Neighbours) -> Result<(), Outage> {
        let mut inquiry = slot.inquiry(slot.entries());
        let result = match neighbours.chain(self.key.chain_id) {
            Ok((chain, policy)) => {
                let finding = chain::look(&chain, policy, &mut inquiry, Scope::Finality).await;
                finding.map(|finding| (finding, policy))
            }
            Err(outage) => Err(outage),
        };
        let found = result.as_ref().ok().map(|(finding, policy)| (finding, *policy));
        let now = self.clock.now();
        self.update(|current| {
            // An authorization that joined meanwhile was not part of the question.
            if current.entries().count() == inquiry.authorizations.len() {
                current.looked(found, inquiry.search, now);
            }
        })?;
        match result?.0.finalized {
            Some(_) => Ok(()),
            None => Err(Outage::new("the chain node does not serve the finalized block")),
        }
    }

    async fn tell_payer(&self, payers: &impl Payers) -> Result<(), Outage> {
        let slot = self.load()?;
        if slot.payer_is_behind() {
            let call = payer::Call::Tell(slot.notes(self.clock.now()));
            let told = self.clock.within(CALL_DEADLINE, payers.call_payer(&self.key, &call)).await;
            told.ok_or_else(|| Outage::new("the Payer did not answer in time"))??;
            self.update(|current| current.chores.payer_revision = slot.revision)?;
        }
        Ok(())
    }

    async fn tell_ledger(&self, ledger: &impl Ledger) -> Result<(), Outage> {
        let slot = self.load()?;
        if slot.ledger_is_behind() {
            let stored = self.clock.within(CALL_DEADLINE, ledger.upsert(&slot.rows())).await;
            stored.ok_or_else(|| Outage::new("the ledger did not answer in time"))??;
            self.update(|current| current.chores.ledger_revision = slot.revision)?;
        }
        Ok(())
    }

    /// Changes the record as it is now, since requests run while the alarm waits for an answer.
    fn update(&self, change: impl FnOnce(&mut Slot)) -> Result<Slot, Outage> {
        let before = self.load()?;
        let mut slot = before.clone();
        change(&mut slot);
        if slot != before {
            self.save(&before, &slot, &[])?;
        }
        Ok(slot)
    }

    fn load(&self) -> Result<Slot, Outage> {
        let slot = self.storage.get(RECORD)?.unwrap_or_else(|| Slot::new(self.key));
        storage::check_format(slot.format, FORMAT)?;
        Ok(slot)
    }

    /// In this order, a failure midway never leaves the record naming a body that is not there.
    fn save(&self, before: &Slot, after: &Slot, body: &[u8]) -> Result<(), Outage> {
        let body_changed = before.stored() != after.stored();
        if body_changed && after.stored().is_some() {
            for (part, bytes) in body.chunks(BODY_PART_BYTES).enumerate() {
                self.storage.put_bytes(&body_key(part), bytes)?;
            }
        }
        self.storage.put(RECORD, after)?;
        for part in parts(after.stored())..parts(before.stored()) {
            self.storage.delete(&body_key(part))?;
        }
        Ok(())
    }

    pub(super) fn read_body(&self, stored: &Stored) -> Result<Vec<u8>, Outage> {
        let mut body = Vec::with_capacity(stored.length);
        for part in 0..parts(Some(stored)) {
            body.extend(self.storage.get_bytes(&body_key(part))?.unwrap_or_default());
        }
        (body.len() == stored.length)
            .then_some(body)
            .ok_or_else(|| Outage::new("a stored body is incomplete"))
    }
}

fn parts(stored: Option<&Stored>) -> usize {
    stored.map_or(0, |stored| stored.length.div_ceil(BODY_PART_BYTES))
}

fn body_key(part: usize) -> String {
    format!("body/{part}")
}

impl Slot {
    /// The reply to a call, and the stored response whose body belongs in it.
    fn reply_to(
        &mut self,
        call: &Call,
        body_length: usize,
        now: Millis,
    ) -> (Reply, Option<Stored>) {
        let answer = self.revise(|slot| match call {
            Call::Present(payment) => slot.present(payment, now),
            Call::Resume(resumption) => slot.resume(resumption, now),
            Call::Write(write) => slot.write(write, body_length, now),
            Call::Refund { authorization } => slot.refund(*authorization),
            Call::Status { authorization } => slot.status(*authorization),
        });
        let purchase = match (call, &answer) {
            (_, Answer::NotHeld | Answer::Unproven)
            | (Call::Refund { .. } | Call::Status { .. }, _) => None,
            (Call::Present(payment), _) => {
                let own = self.find(payment.signed.authorization.id).map(|(it, _)| it);
                own.or_else(|| self.purchase_that_spent(payment, now))
            }
            (Call::Resume(resumption), _) => self.purchase(resumption.purchase),
            (Call::Write(write), _) => {
                let ended = self.ended_hold(write.token).map(|ended| ended.purchase);
                let held = self.facts.hold.as_ref().map(|hold| hold.purchase);
                ended.or(held).and_then(|id| self.purchase(id))
            }
        };
        let has_body = matches!(answer, Answer::Replay(_) | Answer::Granted(_));
        let reply = Reply {
            answer,
            note: purchase.map(|purchase| self.note(purchase, now)),
            receipt: purchase.and_then(|purchase| self.receipt(purchase)),
            body: Vec::new(),
        };
        (reply, purchase.filter(|_| has_body).and_then(|purchase| purchase.stored.clone()))
    }
}
