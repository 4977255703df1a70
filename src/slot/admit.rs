//! Who gets the hold, and what everyone else is told.

use alloy_primitives::B256;

use super::call::{Answer, Grant, Presentation, Proof, Resumption, Task};
use super::record::{Binding, Door, Entry, Hold, MAX_AUTHORIZATIONS, PassTerms, Purchase, Slot};
use super::standing::Standing;
use crate::chain::Search;
use crate::hash;
use crate::payer::Via;
use crate::refusal::Code;
use crate::time::{Millis, SECOND};

/// Facilitators refuse an authorization with less life than this.
const MIN_LIFE_TO_SUBMIT: Millis = 6 * SECOND;

/// A caller's bid for the hold.
#[derive(Clone, Copy)]
pub(super) struct Bid {
    pub token: B256,
    pub lease: Millis,
}

impl Slot {
    pub(super) fn present(&mut self, payment: &Presentation, now: Millis) -> Answer {
        let mut answer = match self.repeated(payment.token, now) {
            Some(answer) => answer,
            None => self.admit(payment, now),
        };
        // One that was never sent may have been refused with a 402, so only its buyer revives it.
        if let Answer::Granted(grant) = &mut answer
            && let Task::Recover(to_submit @ None) = &mut grant.task
        {
            let presented = self.find(payment.signed.authorization.id).map(|(_, entry)| entry);
            *to_submit =
                presented.filter(|it| it.can_be_submitted(now)).map(|it| it.signed.clone());
        }
        answer
    }

    fn admit(&mut self, payment: &Presentation, now: Millis) -> Answer {
        if self.find(payment.signed.authorization.id).is_none() {
            if self.purchase_that_spent(payment, now).is_some() {
                return Answer::Denied(Code::NonceAlreadyReserved);
            }
            let Proof::Verified { unspent_at } = payment.proof else { return Answer::Unproven };
            if let Err(code) = self.enter(payment, now) {
                return Answer::Denied(code);
            }
            self.chores.search = Search::since(unspent_at.or(self.chores.search.unspent_at));
        }
        self.detach(payment);
        self.present_known(payment, now)
    }

    /// For a nonce that was signed again too late to verify: the purchase of the same request that
    /// may have spent it. A 402 would tell the buyer to pay once more.
    pub(super) fn purchase_that_spent(
        &self,
        payment: &Presentation,
        now: Millis,
    ) -> Option<&Purchase> {
        self.facts.purchases.iter().filter(|_| payment.proof == Proof::Spent).find(|it| {
            it.is_or_was_for(payment.binding.request) && self.covers_until(it, Via::Key, now) > 0
        })
    }

    /// A payer that has proved who it is, with another payment, asks for this purchase.
    pub(super) fn resume(&mut self, call: &Resumption, now: Millis) -> Answer {
        if let Some(answer) = self.repeated(call.token, now) {
            return answer;
        }
        // A purchase that is gone may have been delivered.
        let Some(purchase) = self.purchase(call.purchase) else {
            return Answer::NoCover { charged: true };
        };
        // The Payer's pointer may date from before a redirect took the payment to other goods.
        if call.via == Via::Pass && !purchase.opens(call.pass) {
            return Answer::NoCover { charged: false };
        }
        if self.covers_until(purchase, call.via, now) == 0 {
            return Answer::NoCover { charged: !self.standing(purchase, now).is_uncharged() };
        }
        if call.via == Via::Pass && purchase.has_pass(now) {
            return Answer::Pass;
        }
        if call.via != Via::Pass && !purchase.is_for(call.request) {
            return purchase.answer_to_another(call.request, true);
        }
        match &self.facts.hold {
            Some(hold) => busy(hold, true),
            None => self.retry(
                call.purchase,
                Bid { token: call.token, lease: call.lease },
                call.pass,
                now,
            ),
        }
    }

    /// The answer to a call that we have had before.
    fn repeated(&self, token: B256, now: Millis) -> Option<Answer> {
        match &self.facts.hold {
            Some(hold) if hold.token == token => Some(self.grant(now)),
            _ => self.ended_hold(token).map(|_| Answer::Denied(Code::StoreUnavailable)),
        }
    }

    /// Records a verified authorization, in the purchase that it joins or in a new one.
    fn enter(&mut self, payment: &Presentation, now: Millis) -> Result<(), Code> {
        let authorization = payment.signed.authorization;
        if authorization.expires_at() <= now {
            return Err(Code::NonceExpired);
        }
        if self.entries().count() >= MAX_AUTHORIZATIONS {
            return Err(Code::StoreAtCapacity);
        }
        let entry = Entry::new(payment.signed.clone(), payment.secret, now);
        // Otherwise the cheaper of two authorizations could be spent to pay for the dearer request.
        let same_price = |other: &Entry| other.signed.authorization.value == authorization.value;

        match self.live_purchase(Door::Paywall, &payment.binding, now)? {
            Some(live)
                if live.is_or_was_for(payment.binding.request)
                    && live.authorizations.iter().all(same_price) =>
            {
                live.authorizations.push(entry);
            }
            Some(_) => return Err(Code::NonceResourceMismatch),
            None => {
                let (terms, label) = (payment.terms, payment.label.clone());
                let mut purchase = Purchase::new(
                    authorization.id,
                    Door::Paywall,
                    payment.token,
                    terms,
                    label,
                    now,
                );
                purchase.authorizations.push(entry);
                self.facts.purchases.push(purchase);
            }
        }
        Ok(())
    }

    /// The purchase that the slot is tied to, if one came by the same door and can still be charged.
    /// With none, the way is clear for a new one.
    pub(super) fn live_purchase(
        &mut self,
        door: Door,
        binding: &Binding,
        now: Millis,
    ) -> Result<Option<&mut Purchase>, Code> {
        let is_live =
            |it: &&Purchase| self.hold_on(it).is_some() || self.standing(it, now) != Standing::Void;
        let Some(live) = self.facts.purchases.iter().find(is_live) else {
            if self.spent_at_depth().is_some() {
                return Err(Code::NonceAlreadyUsed);
            }
            self.facts.purchases.retain(|void| !void.authorizations.is_empty());
            self.facts.purchases.iter_mut().for_each(|void| void.stored = None);
            return Ok(None);
        };
        let id = live.id;
        if live.door == door {
            return Ok(self.purchase_mut(id));
        }
        if live.binding.is_some_and(|bound| bound.resource != binding.resource) {
            return Err(Code::NonceResourceMismatch);
        }
        let untouched = self.standing(live, now) == Standing::Unpaid && !live.was_submitted();
        if self.facts.hold.is_some() || live.alias.is_some() || !untouched {
            return Err(Code::NonceAlreadyReserved);
        }
        // It was released at the other door, for this same resource.
        self.facts.purchases.retain(|purchase| purchase.id != id);
        Ok(None)
    }

    fn detach(&mut self, payment: &Presentation) {
        let id = payment.signed.authorization.id;
        for purchase in self.facts.purchases.iter_mut().filter(|purchase| purchase.has(id)) {
            purchase.alias.take_if(|alias| Some(alias.of) == payment.detach_from);
        }
    }

    fn present_known(&mut self, payment: &Presentation, now: Millis) -> Answer {
        let id = payment.signed.authorization.id;
        let Some((purchase, entry)) = self.find(id) else { return Answer::Unproven };
        let (purchase_id, standing) = (purchase.id, self.standing(purchase, now));
        let bid = Bid { token: payment.token, lease: payment.lease };

        // A submitted authorization is public, so showing it proves nothing. The facilitator has
        // seen even the others, so one that opens another's payment needs its secret, if it has one.
        let alias = self.alias(purchase, now);
        let verified = matches!(payment.proof, Proof::Verified { .. });
        let has_secret = entry.secret.is_some() && entry.secret == payment.secret;
        let opens_nothing = alias.is_none() && standing == Standing::Unpaid;
        let is_buyer = has_secret
            || verified
                && entry.submitted_at.is_none()
                && (entry.secret.is_none() || opens_nothing);
        let is_public = entry.submitted_at.is_some()
            || payment.proof != Proof::None
            || self.facts.spend.is_some();
        let stranger =
            if is_public { Answer::Denied(Code::NonceAlreadyReserved) } else { Answer::Unproven };

        // An alias is good for whatever the purchase that it follows is: its request, or its pass.

        if alias.is_none_or(|alias| alias.via == Via::Pass && !purchase.opens(payment.terms.pass))
            && !purchase.is_for(payment.binding.request)
        {
            return purchase.answer_to_another(payment.binding.request, is_buyer);
        }
        if let Some(alias) = alias {
            return if is_buyer { Answer::Follow(alias) } else { stranger };
        }
        if let Some(hold) = &self.facts.hold {
            return busy(hold, is_buyer);
        }

        match standing {
            Standing::Void if self.facts.spend.is_some() => Answer::Denied(Code::NonceAlreadyUsed),
            Standing::Void => Answer::Denied(Code::NonceExpired),
            Standing::Delivered if purchase.replay_until <= now && !purchase.has_pass(now) => {
                Answer::Denied(Code::ReplayExpired)
            }
            _ if !is_buyer => stranger,
            Standing::Unpaid if verified => self.sell(purchase_id, payment, now),
            Standing::Unpaid if payment.proof == Proof::None => Answer::Unproven,
            // The caller found it spent, so somebody else submitted it.
            Standing::Unpaid if purchase.binding.is_some() => {
                self.entry_mut(id).into_iter().for_each(|entry| entry.in_doubt = true);
                self.retry(purchase_id, bid, payment.terms.pass, now)
            }
            // It has no request, and this one's price is unchecked.
            _ if purchase.binding.is_none() => Answer::Denied(Code::NonceResourceMismatch),
            _ => self.retry(purchase_id, bid, payment.terms.pass, now),
        }
    }

    /// Grants the hold for the route's flow.
    fn sell(&mut self, id: B256, payment: &Presentation, now: Millis) -> Answer {
        let Some(purchase) = self.purchase_mut(id) else { return Answer::Unproven };
        if payment.signed.authorization.expires_at() <= now {
            return Answer::Denied(Code::NonceExpired);
        }
        if !purchase.has_runs_left() && purchase.stored.is_none() {
            return Answer::Denied(Code::AttemptsExhausted);
        }
        purchase.binding = Some(payment.binding);
        (purchase.terms, purchase.label) = (payment.terms, payment.label.clone());
        if !payment.keys.is_empty() {
            purchase.keys.clone_from(&payment.keys);
        }
        // The origin runs next, with no further write.
        purchase.runs += u8::from(purchase.runs_when_sold());
        self.take_hold(id, Bid { token: payment.token, lease: payment.lease }, false, now);
        self.grant(now)
    }

    /// Answers the buyer of a purchase that is paid, or may be.
    fn retry(&mut self, id: B256, bid: Bid, pass: Option<PassTerms>, now: Millis) -> Answer {
        let Some(purchase) = self.purchase(id) else { return Answer::Unproven };
        let standing = self.standing(purchase, now);
        let spent_out = purchase.redeemable_until() <= now;

        match (standing, &purchase.stored) {
            _ if purchase.refunded => return Answer::Denied(Code::PaymentRefunded),
            (Standing::Delivered, Some(stored)) if !purchase.uncollected => {
                return Answer::Replay(stored.head.clone());
            }
            (Standing::Delivered, None) if purchase.terms.safe && purchase.has_pass(now) => {
                return Answer::Pass;
            }
            (Standing::Delivered, None) => return Answer::Denied(Code::ResponseNotStored),
            (Standing::Owed, _) if spent_out => return Answer::Denied(Code::RunsExhausted),
            (Standing::InDoubt, _) if spent_out => return Answer::Denied(Code::SettlementUnknown),
            _ => {}
        }
        // A pass that a redirect has moved is for the target.
        let is_moved = !purchase.hops.is_empty() && purchase.pass_until.is_none();
        if is_moved && let Some(purchase) = self.purchase_mut(id) {
            purchase.terms.pass = purchase.terms.pass.map(|bought| pass.unwrap_or(bought));
        }
        self.take_hold(id, bid, true, now);
        self.grant(now)
    }

    pub(super) fn take_hold(&mut self, purchase: B256, bid: Bid, is_retry: bool, now: Millis) {
        self.facts.hold = Some(Hold {
            token: bid.token,
            purchase,
            until: now.saturating_add(bid.lease),
            sequence: 0,
            is_retry,
            delivering: false,
            buyer_left: false,
        });
    }

    /// What the holder needs for its work.
    fn grant(&self, now: Millis) -> Answer {
        let held =
            self.facts.hold.as_ref().and_then(|hold| Some((hold, self.purchase(hold.purchase)?)));
        let Some((hold, purchase)) = held else { return Answer::NotHeld };
        let receipt = self.receipt(purchase);
        let to_submit =
            purchase.authorizations.iter().find(|it| it.in_doubt && it.can_be_submitted(now));
        let request = purchase.binding.map(|binding| binding.request);

        Answer::Granted(Box::new(Grant {
            task: match receipt {
                _ if !hold.is_retry => Task::Sell,
                None => Task::Recover(to_submit.map(|entry| entry.signed.clone())),
                Some(_) => Task::Serve,
            },
            terms: purchase.terms,
            request,
            payment_id: receipt.map_or(purchase.id, |receipt| receipt.payment_id),
            origin_key: hash::tagged(
                "origin key",
                &[&purchase.salt.0, &request.unwrap_or_default().0],
            ),
            inquiry: self.inquiry(&purchase.authorizations),
            stored: purchase.stored.as_ref().map(|stored| stored.head.clone()),
        }))
    }
}

impl Purchase {
    fn is_for(&self, request: B256) -> bool {
        self.binding.is_none_or(|binding| binding.request == request)
    }

    fn opens(&self, wanted: Option<PassTerms>) -> bool {
        self.terms.pass.zip(wanted).is_some_and(|(own, wanted)| own.scope == wanted.scope)
    }

    fn is_or_was_for(&self, request: B256) -> bool {
        self.is_for(request) || self.hops.iter().any(|hop| hop.from.request == request)
    }

    /// The answer to a request that the purchase is not bound to.
    fn answer_to_another(&self, request: B256, is_buyer: bool) -> Answer {
        let mut hops = self.hops.iter().skip_while(|hop| hop.from.request != request);
        match hops.next() {
            Some(hop) if is_buyer => Answer::Redirect {
                redirect: hop.redirect.clone(),
                to: hops.next().map(|next| next.from).or(self.binding),
            },
            Some(_) => Answer::Denied(Code::NonceAlreadyReserved),
            None => Answer::Denied(Code::NonceResourceMismatch),
        }
    }
}

impl Entry {
    fn can_be_submitted(&self, now: Millis) -> bool {
        self.is_open() && self.expires_at() > now + MIN_LIFE_TO_SUBMIT
    }
}

fn busy(hold: &Hold, is_buyer: bool) -> Answer {
    Answer::Busy { is_retry: hold.is_retry, delivering: hold.delivering && is_buyer }
}
