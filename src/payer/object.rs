//! Runs the Payer's rules against storage, with nothing awaited between a read and its write.
//!
//! Storage holds the record under `payer`, and each key or pass under `key/<hash>`.

use serde::{Deserialize, Serialize};

use super::call::{Answer, Call, Claim};
use super::keys::{Keys, names};
use super::purchases::Purchases;
use crate::outage::Outage;
use crate::storage::{self, Storage};
use crate::time::{Clock, Millis, SECOND};

const RECORD: &str = "payer";
/// Covers the keys too. A change in what either stores needs a new number and a migration.
const FORMAT: u32 = 1;
/// The least time between two clean-ups, each of which reads every key.
const TIDY_INTERVAL: Millis = 30 * SECOND;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Payer {
    format: u32,
    purchases: Purchases,
    key_count: usize,
}

pub struct PayerObject<'a, S, C> {
    pub storage: &'a S,
    pub clock: &'a C,
}

impl<S: Storage, C: Clock> PayerObject<'_, S, C> {
    pub async fn call(&self, call: &Call) -> Result<Answer, Outage> {
        let now = self.clock.now();
        let before = self.load()?;
        let mut payer = before.clone();
        let Payer { purchases, key_count, .. } = &mut payer;
        let mut keys = Keys { storage: self.storage, count: key_count, now };

        let answer = match call {
            Call::Claim(claim) => decide_claim(claim, purchases, &mut keys, now)?,
            Call::Tell(notes) => {
                for note in notes {
                    purchases.update(note);
                    keys.take(note)?;
                }
                Answer::Clear
            }
            Call::Stalled(pointer) => {
                purchases.mark_stalled(*pointer);
                Answer::Clear
            }
            Call::Peek { keys: named, pass, lookalike } => {
                let mut leads = purchases.leads(&[*lookalike], None, now);
                leads.extend(keys.lead(names(named, *pass), None)?);
                return Ok(if leads.is_empty() { Answer::Clear } else { Answer::Leads(leads) });
            }
        };

        payer.purchases.forget_ended(now);
        if payer != before {
            self.storage.put(RECORD, &payer)?;
        }
        if payer != before || payer.key_count > 0 {
            self.storage.wake_within(TIDY_INTERVAL, now).await?;
        }
        Ok(answer)
    }

    /// Call this before a new instance's first call. An object that heard of a purchase moments
    /// ago was not idle, so it was restarted, and whatever did that may have ended the purchase
    /// too. An identical request then waits to see, and is not taken for a second purchase.
    pub fn start(&self) -> Result<(), Outage> {
        let before = self.load()?;
        let mut payer = before.clone();
        payer.purchases.mark_all_recent_stalled(self.clock.now());
        if payer == before { Ok(()) } else { self.storage.put(RECORD, &payer) }
    }

    /// Forgets what has ended, and at last everything.
    pub async fn alarm(&self) -> Result<(), Outage> {
        let now = self.clock.now();
        let before = self.load()?;
        let mut payer = before.clone();
        payer.purchases.forget_ended(now);
        let next_key_end =
            Keys { storage: self.storage, count: &mut payer.key_count, now }.forget_ended()?;

        let Some(next_end) = next_key_end.into_iter().chain(payer.purchases.next_end()).min()
        else {
            return self.storage.delete_all().await;
        };
        if payer != before {
            self.storage.put(RECORD, &payer)?;
        }
        self.storage.set_alarm(next_end.max(now + TIDY_INTERVAL)).await
    }

    fn load(&self) -> Result<Payer, Outage> {
        let empty = || Payer { format: FORMAT, purchases: Purchases::default(), key_count: 0 };
        let payer = self.storage.get(RECORD)?.unwrap_or_else(empty);
        storage::check_format(payer.format, FORMAT)?;
        Ok(payer)
    }
}

/// Names the earlier purchases that may cover a new one, or lets it go ahead.
fn decide_claim(
    claim: &Claim,
    purchases: &mut Purchases,
    keys: &mut Keys<impl Storage>,
    now: Millis,
) -> Result<Answer, Outage> {
    let Claim { note, corrections, place_until } = claim;
    for correction in corrections {
        purchases.update(correction);
        for (name, via) in names(&note.keys, note.pass) {
            keys.correct(name, via, correction)?;
        }
    }

    if let Some(lead) = keys.lead(names(&note.keys, note.pass), Some(note.pointer))? {
        return Ok(Answer::Leads(vec![lead]));
    }
    if !keys.has_room_for(note)? {
        return Ok(Answer::AtCapacity);
    }
    // Taken even if a debt covers the request, so that one key never runs two payments.
    keys.take(note)?;

    let leads = purchases.leads(&note.lookalikes, Some(note.pointer), now);
    Ok(if leads.is_empty() {
        purchases.enter(note, *place_until, now)
    } else {
        Answer::Leads(leads)
    })
}
