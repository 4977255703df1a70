//! What buyers were charged, and what they were told of it: P4 and P6.

use x402_edge_guard::refusal::Code;
use x402_edge_guard::time::{DAY, Millis, SECOND};
use x402_edge_guard::x402::{Receipt, SlotKey};

use super::{Audit, Verdict, require};
use crate::history::{Answer, Run, RunResult, Sender, Submission, Visit};
use crate::shop::Moved;

/// No lease in a simulated shop outlasts its holder by more.
const LONGEST_LEASE: Millis = 60 * SECOND;

/// A transfer to the seller that the paywall asked for.
struct Charge<'a> {
    slot: SlotKey,
    /// The requests that may have decided on the sale.
    sales: Vec<&'a Visit>,
    /// The request that first submitted it, and when.
    visit: &'a Visit,
    submitted_at: Millis,
}

impl Audit<'_> {
    /// P4. Of two charges to one payer for one key, one pass or the identical request, one must
    /// have been made when the other no longer covered it.
    pub(super) fn a_retry_is_not_charged_again(&self) -> Verdict {
        let charges: Vec<_> =
            self.chain.spends.iter().filter_map(|it| self.ours(it.slot)).collect();
        for (at, second) in charges.iter().enumerate() {
            for first in charges[..at].iter().filter(|it| it.slot.payer == second.slot.payer) {
                let (a, b) = (first.slot.nonce, second.slot.nonce);
                let is_fair = self.is_new_sale(first, second) || self.is_new_sale(second, first);
                require!("P4", is_fair, "slots {a} and {b} were both charged");
            }
        }
        Ok(())
    }

    /// P4. A payer that only ever retries is not told that its payment or key is for another request.
    pub(super) fn a_retry_is_not_taken_for_another_request(&self) -> Verdict {
        let is_by_payer = |slot| !self.history.submissions.iter().any(|it| it.slot == slot);
        if self.visits().any(|(_, visit)| visit.request.sender == Sender::Cheat)
            || self.chain.spends.iter().any(|spend| is_by_payer(spend.slot))
        {
            return Ok(());
        }
        for (v, visit) in self.visits().filter(|(_, it)| it.request.sender == Sender::Buyer) {
            let code = visit.refusal().map(|refusal| refusal.code);
            let is_accused =
                matches!(code, Some(Code::NonceResourceMismatch | Code::IdempotencyKeyReused));
            require!("P4", !is_accused, "v{v} is a retry, and got {code:?}");
        }
        Ok(())
    }

    /// P6. A 402 means that no submission of ours charges the presented authorization, unless the
    /// buyer presents it again, or it was delivered and its replay window is over, or it is a day old.
    pub(super) fn unknown_stays_unknown(&self) -> Verdict {
        for (v, visit) in self.visits() {
            let Some((at, _)) = visit.answer else { continue };
            let payment = &visit.request.payment;
            let is_charged = self.charge(&payment.slot).is_some_and(|it| it.id == payment.id());
            if !is_charged || visit.refusal().is_none_or(|refusal| refusal.status != 402) {
                continue;
            }
            let Some(sent) = self.broadcast(payment.slot) else { continue };
            let is_sent_again = self.visits().any(|(o, other)| {
                o != v
                    && other.request.payment.id() == payment.id()
                    && other.started <= sent.at
                    && visit.started <= other.ended.min(sent.at)
            });
            let terms = self.route(&self.history.visits[sent.visit]).terms;
            let is_over =
                self.delivered_at(payment.slot).is_some_and(|it| it + terms.replay_window <= at)
                    || self.is_a_day_old(payment.slot, at);
            require!(
                "P6",
                is_sent_again || is_over,
                "v{v} got a 402 for a payment that we charged"
            );
        }
        Ok(())
    }

    /// Our first broadcast of the authorization that paid.
    ///
    /// The exception: a facilitator that broadcasts and says it has not. We pass its word on, so
    /// that payment is outside P4 and P6, and only the ledger makes up for it.
    fn broadcast(&self, slot: SlotKey) -> Option<&Submission> {
        let paid = self.charge(&slot)?.id;
        let mut sent = self.history.submissions.iter().filter(|it| it.authorization == paid);
        sent.find(|it| it.broadcast).filter(|it| !it.refused)
    }

    fn ours(&self, slot: SlotKey) -> Option<Charge<'_>> {
        let sent = self.broadcast(slot)?;
        let has_submitted =
            |v| self.history.submissions.iter().any(|it| it.visit == v && it.slot == slot);
        let sales = self.visits().filter(|(v, it)| {
            it.request.payment.slot == slot
                && it.started <= sent.at
                && (has_submitted(*v) || it.went_dark())
        });
        let visit = &self.history.visits[sent.visit];
        Some(Charge {
            slot,
            sales: sales.map(|(_, it)| it).collect(),
            visit,
            submitted_at: sent.at,
        })
    }

    /// Whether `second` was sold at a moment when `first` did not cover it.
    fn is_new_sale(&self, first: &Charge, second: &Charge) -> bool {
        second.sales.iter().any(|sale| {
            let (request, until) = (&sale.request, sale.ended.min(second.submitted_at));
            let terms = self.route(first.visit).terms;
            let delivered_at = self.delivered_at(first.slot);
            let is_past = |window| delivered_at.is_some_and(|at| at + window <= until);

            let mut served = self.served_on(first.slot).filter(|it| it.ended < sale.started);
            let has_key = |it: &Visit| request.key.is_some() && it.request.key == request.key;
            let by_key = first.sales.iter().all(|it| has_key(it))
                || served.any(|it| {
                    // A request that a pass let in bought nothing with its key.
                    let has_content = matches!(it.answer(), Some(Answer::Content { .. }));
                    has_key(it)
                        && has_content
                        && it.took_delivery()
                        && !it.went_dark()
                        && !it.lost_payer
                });
            let by_pass =
                terms.pass.filter(|_| first.visit.request.path.route == request.path.route);
            let by_request = first.visit.request.path.target() == request.path.target();

            let key_is_free = !by_key || is_past(terms.replay_window);
            let pass_is_over = by_pass.is_none_or(|pass| is_past(pass.duration));
            let is_no_debt = !by_request
                || by_pass.is_some()
                || self.was_handed_over(first, until)
                || is_past(terms.replay_window)
                || self.seemed_healthy(first, sale.started, until);
            key_is_free && pass_is_over && is_no_debt || self.is_spent_out(first, until)
        })
    }

    /// The earliest moment at which a purchase may have come to count as delivered.
    fn delivered_at(&self, slot: SlotKey) -> Option<Millis> {
        let served = self.served_on(slot).filter(|it| it.took_delivery() || it.buyer_left());
        served.filter_map(|it| Some(it.answer.as_ref()?.0)).chain(self.delivered_unseen(slot)).min()
    }

    /// The buyer had it, or was told that there is no copy.
    fn was_handed_over(&self, charge: &Charge, by: Millis) -> bool {
        let is_own = |receipt: &Receipt| receipt.slot == charge.slot;
        self.visits_of_payer(charge, by).any(|(_, visit)| {
            let is_told = visit.refusal().is_some_and(|it| {
                it.code == Code::ResponseNotStored && it.receipt.as_deref().is_some_and(is_own)
            });
            let may_be_told = visit.went_dark() && self.delivered_at(charge.slot).is_some();
            visit.served_on().is_some_and(is_own) && visit.took_delivery() || is_told || may_be_told
        })
    }

    /// At some point of that time its first attempt was under way with its buyer still there, or
    /// had stopped being so without the Payer's knowing.
    fn seemed_healthy(&self, charge: &Charge, from: Millis, until: Millis) -> bool {
        charge.sales.iter().any(|sale| {
            let unnoticed = if sale.crashed || sale.lost_payer { LONGEST_LEASE } else { 0 };
            let is_known_gone =
                sale.leaves_at + SECOND < from.min(sale.ended) && !sale.delayed_payer;
            sale.started <= until && from <= sale.ended + unnoticed && !is_known_gone
        })
    }

    /// It has had its day, or is undelivered after its `max_runs`. A request that went dark may
    /// have used a run that the origin never saw.
    fn is_spent_out(&self, charge: &Charge, by: Millis) -> bool {
        let route = self.route(charge.visit);
        let is_free = |run: &Run| {
            run.result == RunResult::Redirected && route.moved == Some(Moved::SamePrice)
        };
        let used = self.visits_of_payer(charge, by).filter(|(v, visit)| {
            visit.went_dark() || self.runs_on(charge.slot).any(|it| it.visit == *v && !is_free(it))
        });
        let is_delivered = self
            .served_on(charge.slot)
            .any(|it| it.took_delivery() && !it.went_dark() && it.ended < by);
        !is_delivered && used.count() >= route.terms.max_runs.into()
            || self.is_a_day_old(charge.slot, by)
    }

    fn visits_of_payer(
        &self,
        charge: &Charge,
        by: Millis,
    ) -> impl Iterator<Item = (usize, &Visit)> {
        let payer = charge.slot.payer;
        self.visits()
            .filter(move |(_, it)| it.started <= by && it.request.payment.slot.payer == payer)
    }

    fn is_a_day_old(&self, slot: SlotKey, at: Millis) -> bool {
        self.visits().any(|(_, it)| it.request.payment.slot == slot && it.started + DAY <= at)
    }
}
