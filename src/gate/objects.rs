//! Calls to the Durable Objects: each has a deadline, and is repeated if its answer is lost.

use alloy_primitives::B256;

use super::{Gate, World};
use crate::outage::Outage;
use crate::payer;
use crate::refusal::{Code, Refusal};
use crate::slot::{self, Answer, Reply};
use crate::time::{Millis, SECOND};
use crate::x402::SlotKey;

const DEADLINE: Millis = 10 * SECOND;
const PAUSE_BEFORE_REPEAT: Millis = 100;
/// A buyer can have a response's last byte a moment before the slot has its copy.
const PAUSES_FOR_A_DELIVERY: [Millis; 6] = [10, 40, 100, 250, 600, 1000];

impl<W: World> Gate<'_, W> {
    pub(super) fn new_token(&self) -> Result<B256, Refusal> {
        self.world.random().map_err(|outage| Code::StoreUnavailable.caused_by(outage))
    }

    pub(super) async fn call_slot(
        &self,
        slot: &SlotKey,
        call: &slot::Call,
        body: &[u8],
    ) -> Result<Reply, Refusal> {
        self.twice(async || self.world.call_slot(slot, call, body).await).await
    }

    pub(super) async fn call_payer(&self, call: &payer::Call) -> Result<payer::Answer, Refusal> {
        self.twice(async || self.world.call_payer(&self.order.slot, call).await).await
    }

    /// Bids for a slot's hold, waiting briefly for a delivery to be recorded.
    pub(super) async fn bid(&self, slot: &SlotKey, call: &slot::Call) -> Result<Reply, Refusal> {
        let mut pauses = PAUSES_FOR_A_DELIVERY.into_iter();
        loop {
            let reply = self.call_slot(slot, call, &[]).await?;
            match (&reply.answer, pauses.next()) {
                (Answer::Busy { delivering: true, .. }, Some(pause)) => {
                    self.world.sleep(pause).await
                }
                _ => return Ok(reply),
            }
        }
    }

    async fn twice<T>(&self, call: impl AsyncFn() -> Result<T, Outage>) -> Result<T, Refusal> {
        if let Some(Ok(answer)) = self.world.within(DEADLINE, call()).await {
            return Ok(answer);
        }
        self.world.sleep(PAUSE_BEFORE_REPEAT).await;
        let answer = self.world.within(DEADLINE, call()).await;
        let answer =
            answer.unwrap_or_else(|| Err(Outage::new("a Durable Object did not answer in time")));
        answer.map_err(|outage| Code::StoreUnavailable.caused_by(outage))
    }
}
