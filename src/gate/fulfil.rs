//! The work under a hold: the origin and settlement, in the order of the route's flow.

use std::pin::pin;

use futures_util::future::{Either, select};

use super::hold::Hold;
use super::settle::Settlement;
use super::{Caller, Gate, OriginReply, Outcome, Redirect, Response, Served, World};
use crate::http::Head;
use crate::refusal::{Code, Refusal};
use crate::slot::{Ending, Grant, Step, Task};
use crate::time::{Millis, SECOND};
use crate::x402::Flow;

/// The life that an authorization must still have when the origin is done, in order to settle.
const TIME_TO_SETTLE: Millis = 8 * SECOND;
/// How long we read a response that we cannot hand over yet.
pub(super) const TIME_TO_KEEP: Millis = 3 * SECOND;

/// The origin's answer, if it is one to charge for; otherwise the request is over.
enum Run<Body> {
    Succeeded(OriginReply<Body>),
    Over(Served),
}

impl<W: World> Gate<'_, W> {
    pub(super) async fn fulfil(&self, mut hold: Hold<'_, W>) -> Result<Served, Refusal> {
        let mut held_back = None;
        let Grant { task, terms, stored, .. } = &hold.grant;
        if *task == Task::Sell && terms.flow == Flow::Authorization && stored.is_none() {
            match self.run_unpaid(&mut hold).await? {
                Run::Succeeded(reply) => held_back = Some(reply),
                Run::Over(served) => return Ok(served),
            }
        }

        if hold.grant.task != Task::Serve {
            match self.settle(&mut hold).await {
                Settlement::Paid => {}
                Settlement::Void(code) => {
                    return Err(hold.give_up(Ending::Failed, code.into()).await);
                }
                // Unless the slot knows of the refusal, a retry may still submit this payment.
                Settlement::Refused(authorization, refusal) => {
                    let ended = hold.end(Ending::NotBroadcast { authorization }, &[]).await;
                    return Err(ended.err().unwrap_or(refusal));
                }
                Settlement::Open(refusal) => {
                    return Err(self.leave_open(hold, held_back, refusal).await);
                }
            }
        }

        // Only a pass lets a request drive the payment for another.
        if hold.grant.request != Some(self.order.binding.request) {
            return self.deliver_pass(hold).await;
        }
        match (held_back, hold.grant.stored.take()) {
            (Some(reply), _) => self.deliver(hold, reply).await,
            (None, Some(head)) => self.hand_over(hold, head).await,
            (None, None) => match self.run_paid(&mut hold).await? {
                Run::Succeeded(reply) => self.deliver(hold, reply).await,
                Run::Over(served) => Ok(served),
            },
        }
    }

    async fn run_unpaid(&self, hold: &mut Hold<'_, W>) -> Result<Run<W::Body>, Refusal> {
        if let Err(refusal) = hold.make_room(self.order.origin_timeout).await {
            return Err(hold.give_up(Ending::Withdrawn, refusal).await);
        }
        let must_end_at =
            self.order.signed.authorization.expires_at().saturating_sub(TIME_TO_SETTLE);
        let Some(limit) = must_end_at.checked_sub(self.world.now()) else {
            return Err(hold.give_up(Ending::Withdrawn, Code::NonceExpired.into()).await);
        };
        let reply = self.run_origin(hold, limit).await?;
        self.judge(hold, reply, Ending::Unbound).await
    }

    async fn run_paid(&self, hold: &mut Hold<'_, W>) -> Result<Run<W::Body>, Refusal> {
        if let Err(refusal) = hold.step(Step::Run, self.order.origin_timeout + SECOND).await {
            return Err(hold.give_up(Ending::Failed, refusal).await);
        }
        let reply = self.run_origin(hold, Millis::MAX).await?;
        // At another price the buyer must pay again, so this payment has bought nothing.
        self.judge(hold, reply, Ending::Failed).await
    }

    async fn judge(
        &self,
        hold: &mut Hold<'_, W>,
        reply: OriginReply<W::Body>,
        at_other_price: Ending,
    ) -> Result<Run<W::Body>, Refusal> {
        let ending = match reply.redirect {
            Some(Redirect::SamePrice(to)) => Ending::Moved { redirect: reply.head.clone(), to },
            Some(Redirect::OtherPrice) => at_other_price,
            Some(Redirect::SeeOther) | None => return self.unless_failed(hold, reply).await,
        };
        self.redirect(hold, reply.head, ending).await
    }

    /// Ends the hold if the origin does not answer.
    async fn run_origin(
        &self,
        hold: &mut Hold<'_, W>,
        limit: Millis,
    ) -> Result<OriginReply<W::Body>, Refusal> {
        let limit = limit.min(self.order.origin_timeout).min(hold.time_left());
        if limit == 0 {
            let refusal =
                Code::StoreUnavailable.caused_by("the lease ran out before the origin could start");
            return Err(hold.give_up(Ending::Failed, refusal).await);
        }
        let caller =
            Caller { payment_id: hold.grant.payment_id, idempotency_key: hold.grant.origin_key };
        let run = pin!(self.world.within(limit, self.world.run(&caller)));

        // Once the buyer is gone the platform may stop us, and that must not look like a crash
        // after which a paid side effect runs again.
        let has_paid_effect = hold.receipt.is_some() && !hold.grant.terms.safe;
        let note_departure = async {
            if has_paid_effect {
                self.world.leaves().await;
                let _ = hold.step(Step::BuyerLeft, limit).await;
            }
        };
        let result = match select(run, pin!(note_departure)).await {
            Either::Left((result, _)) => result,
            Either::Right(((), run)) => run.await,
        };

        let refusal = match result {
            Some(Ok(reply)) => return Ok(reply),
            Some(Err(outage)) => Code::OriginFailed.caused_by(outage),
            None => Code::OriginTimeout.into(),
        };
        Err(hold.give_up(Ending::Failed, refusal).await)
    }

    async fn unless_failed(
        &self,
        hold: &mut Hold<'_, W>,
        reply: OriginReply<W::Body>,
    ) -> Result<Run<W::Body>, Refusal> {
        match reply.head.status {
            ..400 => Ok(Run::Succeeded(reply)),
            // From us, a 402 would tell the buyer that nothing was charged.
            402 => Err(hold
                .give_up(Ending::Failed, Code::OriginFailed.caused_by("the origin answered 402"))
                .await),
            status => {
                let _ = hold.end(Ending::Failed, &[]).await;
                self.world.respond(
                    &reply.head,
                    Response::Failure(reply.body),
                    hold.receipt.as_ref(),
                );
                let receipt = hold.receipt.clone();
                Ok(Run::Over(Served {
                    outcome: Outcome::OriginFailed,
                    status: Some(status),
                    receipt,
                }))
            }
        }
    }

    /// The buyer follows at once, so the slot must be ready for the target first.
    async fn redirect(
        &self,
        hold: &mut Hold<'_, W>,
        head: Head,
        ending: Ending,
    ) -> Result<Run<W::Body>, Refusal> {
        hold.end(ending, &[])
            .await
            .map_err(|refusal| refusal.with_receipt(hold.receipt.clone()))?;
        self.world.respond(&head, Response::Redirect, hold.receipt.as_ref());
        let receipt = hold.receipt.clone();
        Ok(Run::Over(Served { outcome: Outcome::Redirected, status: Some(head.status), receipt }))
    }

    /// Keeps what the origin made, so that the retry which finds the payment needs no second run.
    async fn leave_open(
        &self,
        mut hold: Hold<'_, W>,
        held_back: Option<OriginReply<W::Body>>,
        refusal: Refusal,
    ) -> Refusal {
        let mut kept = None;
        if let Some(OriginReply { head, body, .. }) = held_back {
            let body =
                self.world.within(TIME_TO_KEEP, self.world.read(body, self.order.store_cap)).await;
            kept = body.flatten().map(|body| (head, body));
        }
        let _ = match kept {
            Some((head, body)) => hold.end(Ending::Uncollected(Some(head)), &body).await,
            None => hold.end(Ending::Failed, &[]).await,
        };
        Refusal { pending: Some(Box::new((hold.slot(), hold.grant.payment_id))), ..refusal }
    }
}
