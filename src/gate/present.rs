//! From a payment to a hold, or to an answer from the record.

use std::pin::pin;

use alloy_primitives::B256;
use futures_util::future::{Either, join3, maybe_done, select};

use super::claim::Claimed;
use super::hold::{Attempt, Hold, SHORT_WORK, lease_for, unexpected};
use super::{Gate, Order, Outcome, Response, Served, World};
use crate::chain::{BlockTag, Chain};
use crate::payer::{self, Pointer, Via};
use crate::refusal::{Code, Refusal};
use crate::slot::{Alias, Answer, Call, Ending, Presentation, Proof, Resumption, Task};
use crate::time::{Millis, SECOND};
use crate::x402::Flow;
use crate::x402::facilitator::Verdict;

const VERIFY_DEADLINE: Millis = 10 * SECOND;
/// Finding that an earlier payment has lapsed takes two rounds, and the sale after it one more.
const MAX_ROUNDS: usize = 6;

/// Serves one paid request. A refusal is the caller's to send.
pub async fn serve(world: &impl World, order: &Order) -> Result<Served, Refusal> {
    let gate = Gate { world, order };
    let mut detach_from = None;
    for _ in 0..MAX_ROUNDS {
        match gate.round(detach_from).await? {
            Round::Done(served) => return Ok(served),
            Round::Again { lapsed } => detach_from = lapsed,
        }
    }
    Err(in_progress())
}

enum Round {
    Done(Served),
    /// The payment that this one followed will not be charged. Only its slot may name it `lapsed`.
    Again {
        lapsed: Option<Pointer>,
    },
}

/// What the facilitator and the chain say of the presented payment.
pub(super) enum Check {
    /// With `unfunded`, it proves who is asking and cannot pay.
    Authentic {
        unspent_at: Option<u64>,
        unfunded: Option<Refusal>,
    },
    Spent,
    Refused(Refusal),
}

impl<W: World> Gate<'_, W> {
    async fn round(&self, detach_from: Option<Pointer>) -> Result<Round, Refusal> {
        let (attempt, unfunded) = self.present(detach_from).await?;
        match &attempt.reply.answer {
            Answer::Follow(alias) => self.follow(*alias).await,
            Answer::Granted(grant) if grant.task == Task::Sell => {
                self.sell(Hold::new(self, attempt)?, unfunded).await
            }
            _ => self.act(attempt).await.map(Round::Done),
        }
    }

    /// What the slot knows outranks the verdict, since a settled payment no longer verifies.
    async fn present(
        &self,
        detach_from: Option<Pointer>,
    ) -> Result<(Attempt, Option<Refusal>), Refusal> {
        let token = self.new_token()?;
        let mut check = pin!(maybe_done(self.check()));
        let known =
            match select(pin!(self.show(token, Proof::None, detach_from)), check.as_mut()).await {
                Either::Left((known, _)) => known?,
                Either::Right(((), look_up)) => look_up.await?,
            };
        if !matches!(known.reply.answer, Answer::Unproven) {
            return Ok((known, None));
        }

        check.as_mut().await;
        let (proof, refusal) =
            match check.take_output().ok_or_else(unexpected)?.unwrap_or_else(Check::Refused) {
                Check::Authentic { unspent_at, unfunded } => {
                    (Proof::Verified { unspent_at }, unfunded)
                }
                Check::Spent => (Proof::Spent, Some(Code::NonceAlreadyUsed.into())),
                Check::Refused(refusal) if self.order.objection.is_some() => return Err(refusal),
                // Ask again before refusing: a copy of the payment may have got in meanwhile.
                Check::Refused(refusal) => (Proof::None, Some(refusal)),
            };
        let attempt = self.show(token, proof, detach_from).await?;
        match attempt.reply.answer {
            Answer::Unproven => Err(refusal.unwrap_or_else(unexpected)),
            _ => Ok((attempt, refusal)),
        }
    }

    async fn show(
        &self,
        token: B256,
        proof: Proof,
        detach_from: Option<Pointer>,
    ) -> Result<Attempt, Refusal> {
        let order = self.order;
        // The origin may run next with no further write, and the claim comes before that.
        let runs_next =
            order.terms.flow == Flow::Authorization && matches!(proof, Proof::Verified { .. });
        let work =
            if runs_next { SHORT_WORK.max(order.origin_timeout + 2 * SECOND) } else { SHORT_WORK };
        let call = Call::Present(Box::new(Presentation {
            token,
            lease: lease_for(work),
            signed: order.signed.clone(),
            secret: order.secret,
            binding: order.binding,
            keys: order.keys.clone(),
            terms: order.terms,
            label: order.label.clone(),
            proof,
            detach_from,
        }));
        let work_until = self.world.now() + work;
        Ok(Attempt { token, work_until, reply: self.bid(&order.slot, &call).await? })
    }

    pub(super) async fn check(&self) -> Result<Check, Refusal> {
        let Order { slot, signed, objection, policy, .. } = self.order;
        if let Some(objection) = objection {
            return Ok(Check::Refused(objection.clone()));
        }
        // We ask the chain too: a slot that was spent before we saw it may have paid for something else.
        let chain = self.world.chain();
        let verify = self.world.within(VERIFY_DEADLINE, self.world.verify(slot, signed));
        let (verdict, spent, head) =
            join3(verify, chain.is_spent(slot, BlockTag::Latest), chain.head()).await;

        let unfunded = match verdict {
            _ if spent == Ok(true) => return Ok(Check::Spent),
            None => {
                return Err(
                    Code::FacilitatorUnavailable.caused_by("/verify did not answer in time")
                );
            }
            Some(Err(outage)) => return Err(Code::FacilitatorUnavailable.caused_by(outage)),
            Some(Ok(Verdict::Spent)) => return Ok(Check::Spent),
            Some(Ok(Verdict::Invalid(reason))) => {
                return Ok(Check::Refused(Code::VerifyFailed.saying(reason)));
            }
            Some(Ok(Verdict::Unfunded(reason))) => Some(Code::VerifyFailed.saying(reason)),
            Some(Ok(Verdict::Valid)) => None,
        };
        if let Some(refusal) = &unfunded
            && !(spent.is_ok() && self.may_be_covered().await?)
        {
            return Ok(Check::Refused(refusal.clone()));
        }
        match spent.and(head) {
            Err(outage) if policy.confirmations > 0 => {
                Err(Code::ChainUnavailable.caused_by(outage))
            }
            head => Ok(Check::Authentic { unspent_at: head.ok(), unfunded }),
        }
    }

    /// A wallet that spent its last cent on a purchase can still collect that purchase.
    async fn may_be_covered(&self) -> Result<bool, Refusal> {
        let Order { slot, signed, keys, terms, binding, .. } = self.order;
        if signed.signer() != Some(slot.payer) {
            return Ok(false);
        }
        let pass = terms.pass.map(|pass| pass.scope);
        let peek = payer::Call::Peek { keys: keys.clone(), pass, lookalike: binding.lookalike };
        Ok(matches!(self.call_payer(&peek).await?, payer::Answer::Leads(_)))
    }

    async fn sell(
        &self,
        mut hold: Hold<'_, W>,
        unfunded: Option<Refusal>,
    ) -> Result<Round, Refusal> {
        let (alias, attempt) = match (self.claim(&mut hold).await, unfunded) {
            (Ok(Claimed::Covered(alias, attempt)), _) => (alias, *attempt),
            // Its retry may have gone ahead already, as a purchase of its own.
            (Ok(Claimed::Clear), None) if self.world.has_left() => {
                let refusal =
                    Code::RequestTimeout.caused_by("the buyer left before the sale began");
                return Err(hold.give_up(Ending::Withdrawn, refusal).await);
            }
            (Ok(Claimed::Clear), None) => return self.attend(hold).await.map(Round::Done),
            (Ok(Claimed::Clear), Some(refusal)) | (Err(refusal), _) => {
                return Err(hold.give_up(Ending::Withdrawn, refusal).await);
            }
        };
        let ending = match attempt.reply.answer.clone() {
            // This payment goes along, and meets the earlier one again at the target.
            Answer::Redirect { redirect, to: Some(to) } => Ending::Moved { redirect, to },
            _ => Ending::Aliased(alias),
        };
        // Recorded before anything is handed over, so that a repeat of this payment is never charged.
        if let Err(refusal) = hold.end(ending, &[]).await {
            if let Ok(mut first) = Hold::new(self, attempt) {
                let _ = first.end(Ending::Withdrawn, &[]).await;
            }
            return Err(refusal);
        }
        self.drive(attempt).await
    }

    /// A first attempt whose buyer has left is no longer healthy: an identical request is its retry.
    async fn attend(&self, hold: Hold<'_, W>) -> Result<Served, Refusal> {
        let stalled = payer::Call::Stalled(hold.note.pointer);
        let report_departure = async {
            self.world.leaves().await;
            let _ = self.call_payer(&stalled).await;
        };
        match select(pin!(self.fulfil(hold)), pin!(report_departure)).await {
            Either::Left((result, _)) => result,
            Either::Right(((), work)) => work.await,
        }
    }

    async fn follow(&self, alias: Alias) -> Result<Round, Refusal> {
        // An alias stays tied to its purchase for as long as a key would.
        let via = if alias.via == Via::Pass { Via::Pass } else { Via::Key };
        let attempt = self.resume(alias.of, via).await?;
        match attempt.reply.answer {
            Answer::NoCover { charged: false } => Ok(Round::Again { lapsed: Some(alias.of) }),
            Answer::NoCover { charged: true } => Err(Code::ReplayExpired.into()),
            _ => self.drive(attempt).await,
        }
    }

    pub(super) async fn resume(&self, first: Pointer, via: Via) -> Result<Attempt, Refusal> {
        let (token, work_until) = (self.new_token()?, self.world.now() + SHORT_WORK);
        let (request, pass) = (self.order.binding.request, self.order.terms.pass);
        let lease = lease_for(SHORT_WORK);
        let call =
            Call::Resume(Resumption { token, lease, purchase: first.purchase, via, request, pass });
        // Only a key is answered with a replay, so only a key waits for one.
        let reply = match via {
            Via::Key => self.bid(&first.slot, &call).await?,
            Via::Lookalike | Via::Pass => self.call_slot(&first.slot, &call, &[]).await?,
        };
        Ok(Attempt { token, work_until, reply })
    }

    /// Acts on an earlier payment's slot. If that turns out unpaid, the presented one can still pay.
    async fn drive(&self, attempt: Attempt) -> Result<Round, Refusal> {
        match self.act(attempt).await {
            Err(refusal) if refusal.status == 402 => Ok(Round::Again { lapsed: None }),
            result => result.map(Round::Done),
        }
    }

    async fn act(&self, attempt: Attempt) -> Result<Served, Refusal> {
        let receipt = attempt.reply.receipt.clone();
        let (outcome, head, response) = match attempt.reply.answer {
            Answer::Granted(_) => return self.fulfil(Hold::new(self, attempt)?).await,
            Answer::Pass => return Ok(Served { outcome: Outcome::Pass, status: None, receipt }),
            Answer::Replay(head) => (Outcome::Replayed, head, Response::Replay(attempt.reply.body)),
            Answer::Redirect { redirect, .. } => {
                (Outcome::Redirected, redirect, Response::Redirect)
            }
            Answer::Busy { .. } => return Err(in_progress()),
            Answer::Denied(code) => {
                let open = attempt.reply.note.filter(|_| code == Code::SettlementUnknown);
                let pending = open.map(|note| Box::new((note.pointer.slot, note.pointer.purchase)));
                // Beside a 402, a receipt would read as a charge for this request.
                let receipt = receipt.filter(|_| code.status() != 402);
                return Err(Refusal { pending, ..code.into() }.with_receipt(receipt));
            }
            _ => return Err(unexpected()),
        };
        self.world.respond(&head, response, receipt.as_ref());
        Ok(Served { outcome, status: Some(head.status), receipt })
    }
}

pub(super) fn in_progress() -> Refusal {
    let message = "This purchase is still in progress. Retry: you will not be charged twice.";
    Refusal { message: message.into(), retry_later: true, ..Code::NonceAlreadyReserved.into() }
}
