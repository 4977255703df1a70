//! The holder's writes. Each must show the fencing token, and the lease must still be running.

use alloy_primitives::B256;

use super::call::{Answer, Change, Ending, Step, Write};
use super::record::{EndedHold, Hold, Hop, Purchase, Slot, Stored};
use crate::http::Head;
use crate::refusal::Code;
use crate::time::Millis;

/// Redirects that cost no origin run. Later ones do, which ends a loop.
const FREE_REDIRECTS: u8 = 5;
const ENDED_HOLDS_KEPT: usize = 16;

impl Slot {
    /// `body_length` is the length of the body that came with the call.
    pub(super) fn write(&mut self, write: &Write, body_length: usize, now: Millis) -> Answer {
        let Some(hold) = self.facts.hold.as_mut().filter(|hold| hold.token == write.token) else {
            let was_its_end = |ended: &EndedHold| ended.sequence == write.sequence;
            let is_repeated_end = matches!(write.change, Change::End(_))
                && self.ended_hold(write.token).is_some_and(was_its_end);
            return if is_repeated_end { Answer::Written } else { Answer::NotHeld };
        };
        if write.sequence <= hold.sequence {
            return Answer::Written;
        }
        let mut hold = Hold { sequence: write.sequence, ..hold.clone() };
        self.facts.vouch = self.facts.vouch.or(write.evidence.vouch);
        if let Some(finding) = &write.evidence.finding {
            self.observe(finding);
        }

        match &write.change {
            Change::Step { step, lease } => {
                if let Err(code) = self.step(&mut hold, *step, now) {
                    return Answer::Denied(code);
                }
                hold.until = now.saturating_add(*lease);
                self.facts.hold = Some(hold);
            }
            Change::End(ending) => self.end(&hold, ending, body_length, now),
        }
        Answer::Written
    }

    /// Applies what time alone brings about. The alarm may be late, so every call starts here.
    pub(super) fn pass_time(&mut self, now: Millis) {
        if let Some(hold) = self.facts.hold.clone().filter(|hold| hold.until <= now) {
            // We cannot tell how far a vanished holder got, so unless the buyer left, we owe.
            let ending = match (hold.buyer_left, hold.delivering) {
                (true, true) => Ending::Delivered(None),
                (true, false) => Ending::Uncollected(None),
                (false, _) => Ending::Failed,
            };
            self.end(&hold, &ending, 0, now);
        }
        if self.facts.hold.is_none() {
            let replayed_out = self.facts.purchases.iter_mut().filter(|it| it.replay_until <= now);
            replayed_out.for_each(|purchase| purchase.stored = None);
        }
    }

    fn step(&mut self, hold: &mut Hold, step: Step, now: Millis) -> Result<(), Code> {
        let paid = self.is_paid(hold.purchase);
        let purchase = self.purchase_mut(hold.purchase).ok_or(Code::StoreUnavailable)?;
        match step {
            Step::Wait => {}
            Step::Settle { authorization } => {
                let entry = self.entry_mut(authorization).ok_or(Code::StoreUnavailable)?;
                entry.submitted_at.get_or_insert(now);
                (entry.in_doubt, entry.listed) = (true, true);
            }
            Step::Run | Step::Deliver if !paid => return Err(Code::NotFinal),
            Step::Run if !purchase.has_runs_left() => return Err(Code::RunsExhausted),
            Step::Run => purchase.runs += 1,
            Step::Deliver => {
                hold.delivering = true;
                // A pass is the thing sold, and any retry gets it, whatever becomes of this response.
                if purchase.terms.pass.is_some() {
                    purchase.keep(None, now);
                    purchase.count_as_delivered(now);
                }
            }
            Step::BuyerLeft => hold.buyer_left = true,
        }
        Ok(())
    }

    pub(super) fn end(&mut self, hold: &Hold, ending: &Ending, body_length: usize, now: Millis) {
        self.facts.hold = None;
        let Hold { token, purchase, sequence, .. } = *hold;

        self.facts.ended_holds.truncate(ENDED_HOLDS_KEPT - 1);
        self.facts.ended_holds.insert(0, EndedHold { token, purchase, sequence });
        (self.chores.next_look, self.chores.fruitless_looks) = (0, 0);

        let paid = self.is_paid(hold.purchase);
        let Some(purchase) = self.purchase_mut(hold.purchase) else { return };
        let store =
            |head: &Head| Stored { head: head.clone(), length: body_length, by: hold.token };
        match ending {
            Ending::Failed => {}
            Ending::Withdrawn => purchase.give_back_unused_run(hold),
            Ending::Aliased(alias) => {
                purchase.give_back_unused_run(hold);
                purchase.alias = Some(*alias);
                purchase.reserved_until = hold.until + purchase.terms.replay_window;
            }
            Ending::NotBroadcast { authorization } => {
                self.entry_mut(*authorization).into_iter().for_each(|entry| entry.in_doubt = false);
            }
            Ending::Unbound => {
                purchase.leave_request();
                purchase.binding = None;
            }
            Ending::Moved { redirect, to } => {
                purchase.leave_request();
                let from = purchase.binding.replace(*to);
                purchase.hops.extend(from.map(|from| Hop { from, redirect: redirect.clone() }));
            }
            Ending::Uncollected(head) => {
                purchase.keep(head.as_ref().map(store), now);
                purchase.uncollected = true;
                // The side effect is what was bought: walking away does not turn it into a debt.
                if paid && !purchase.terms.safe {
                    purchase.count_as_delivered(now);
                }
            }
            Ending::Delivered(head) => {
                purchase.keep(head.as_ref().map(store), now);
                purchase.uncollected = false;
                purchase.count_as_delivered(now);
            }
        }
    }

    /// Ends the redemption of a debt that the operator has paid back.
    pub(super) fn refund(&mut self, authorization: B256) -> Answer {
        if let Some(hold) = &self.facts.hold {
            return Answer::Busy { is_retry: hold.is_retry, delivering: hold.delivering };
        }
        let Some(purchase) = self.facts.purchases.iter_mut().find(|it| it.has(authorization))
        else {
            return Answer::Denied(Code::NotFound);
        };
        purchase.refunded = true;
        purchase.stored = None;
        Answer::Written
    }

    fn is_paid(&self, purchase: B256) -> bool {
        self.purchase(purchase).is_some_and(|purchase| self.receipt(purchase).is_some())
    }
}

impl Purchase {
    /// However it comes to be delivered, a purchase that buys a pass has one from then on.
    fn count_as_delivered(&mut self, now: Millis) {
        self.delivered_at.get_or_insert(now);
        self.pass_until = self.pass_until.or(self.terms.pass.map(|pass| now + pass.duration));
    }

    fn keep(&mut self, response: Option<Stored>, now: Millis) {
        self.stored = response.or(self.stored.take());
        self.replay_until = now + self.terms.replay_window;
    }

    /// A sale in the `authorization` flow was charged its run in advance.
    fn give_back_unused_run(&mut self, hold: &Hold) {
        if !hold.is_retry && self.runs_when_sold() {
            self.runs = self.runs.saturating_sub(1);
        }
    }

    /// After a redirect, what was kept for the old request is no answer to the new one.
    fn leave_request(&mut self) {
        (self.stored, self.uncollected) = (None, false);
        if self.redirects < FREE_REDIRECTS {
            self.redirects += 1;
            self.runs = self.runs.saturating_sub(1);
        }
    }
}
