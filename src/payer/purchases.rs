//! A payer's unfinished purchases: its debts, its unknown outcomes and its unsettled origin runs.
//!
//! Every purchase is entered before it starts, so a crash cannot hide a debt from a retry.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};

use super::call::{Answer, Lead, Note, Pointer, Via};
use crate::time::Millis;

/// One balance can back any number of nonces, so this bounds the origin work that it can waste.
pub const MAX_UNSETTLED_RUNS: usize = 32;
const MAX_PURCHASES: usize = 1000;
const MAX_LEADS: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Purchases(Vec<Unfinished>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Unfinished {
    pointer: Pointer,
    revision: u64,
    lookalikes: Vec<B256>,
    lookalike_until: Millis,
    held_until: Millis,
    alive_until: Millis,
    place_until: Millis,
    stalled: bool,
}

impl Unfinished {
    fn new(note: &Note, place_until: Millis, stalled: bool) -> Self {
        Self {
            pointer: note.pointer,
            revision: note.revision,
            lookalikes: note.lookalikes.clone(),
            lookalike_until: note.lookalike_until,
            held_until: note.held_until,
            alive_until: note.alive_until,
            place_until,
            stalled,
        }
    }

    fn ends_at(&self) -> Millis {
        self.lookalike_until.max(self.place_until)
    }
}

impl Purchases {
    pub(super) fn forget_ended(&mut self, now: Millis) {
        self.0.retain(|purchase| purchase.ends_at() > now);
    }

    pub(super) fn next_end(&self) -> Option<Millis> {
        self.0.iter().map(Unfinished::ends_at).min()
    }

    /// A debt is recorded even past the bound, which only stops new purchases.
    pub(super) fn update(&mut self, note: &Note) {
        match self.get_mut(note.pointer) {
            Some(known) if known.revision > note.revision => {}
            Some(known) => {
                let place_until = if note.keeps_place { known.place_until } else { 0 };
                *known = Unfinished::new(note, place_until, known.stalled);
            }
            None => self.0.push(Unfinished::new(note, 0, false)),
        }
    }

    pub(super) fn mark_stalled(&mut self, pointer: Pointer) {
        self.get_mut(pointer).into_iter().for_each(|purchase| purchase.stalled = true);
    }

    pub(super) fn mark_all_recent_stalled(&mut self, now: Millis) {
        self.0.iter_mut().filter(|it| it.alive_until > now).for_each(|it| it.stalled = true);
    }

    /// The purchases for an identical request that are not simply in progress, oldest first.
    pub(super) fn leads(
        &self,
        lookalikes: &[B256],
        own: Option<Pointer>,
        now: Millis,
    ) -> Vec<Lead> {
        (self.0.iter())
            .filter(|it| Some(it.pointer) != own && it.lookalike_until > now)
            .filter(|it| it.stalled || it.alive_until <= now)
            .filter(|it| it.lookalikes.iter().any(|lookalike| lookalikes.contains(lookalike)))
            .map(|it| Lead {
                pointer: it.pointer,
                revision: it.revision,
                via: Via::Lookalike,
                stalled: it.stalled,
            })
            .take(MAX_LEADS)
            .collect()
    }

    /// Enters a purchase that is about to start, with a place if it needs one.
    pub(super) fn enter(
        &mut self,
        note: &Note,
        place_until: Option<Millis>,
        now: Millis,
    ) -> Answer {
        let others = self.0.iter().filter(|it| it.pointer != note.pointer);
        let mut placed = others.clone().filter(|it| it.place_until > now);
        if place_until.is_some() && placed.clone().count() >= MAX_UNSETTLED_RUNS {
            return Answer::NoPlace { in_progress: placed.any(|it| it.held_until > now) };
        }
        if others.count() >= MAX_PURCHASES {
            return Answer::AtCapacity;
        }
        let entered = Unfinished::new(note, place_until.unwrap_or(0), false);
        match self.get_mut(note.pointer) {
            Some(known) if known.revision > note.revision => {
                known.place_until = known.place_until.max(entered.place_until);
            }
            Some(known) => {
                *known = Unfinished {
                    stalled: known.stalled && known.revision == note.revision,
                    ..entered
                }
            }
            None => self.0.push(entered),
        }
        Answer::Clear
    }

    fn get_mut(&mut self, pointer: Pointer) -> Option<&mut Unfinished> {
        self.0.iter_mut().find(|purchase| purchase.pointer == pointer)
    }
}
