//! Judges a finished run by what buyers, the origin, the chain and the ledger saw.
//!
//! It reads no slot and shares no rule with the paywall. It does know which requests were hit by
//! a fault, since a few promises have an exception for that. Each check states its reading.

mod books;
mod charges;
mod deliveries;

use std::fmt;

use alloy_primitives::B256;
use x402_edge_guard::time::Millis;
use x402_edge_guard::x402::SlotKey;
use x402_edge_guard::x402::eip3009::Authorization;

use crate::chain::{ModelChain, head_at};
use crate::history::{History, Run, Visit};
use crate::shop::{Route, SELLER, Shop};

#[derive(Debug)]
pub struct Breach {
    pub promise: &'static str,
    detail: String,
}

impl Breach {
    pub fn new(promise: &'static str, detail: impl Into<String>) -> Self {
        Self { promise, detail: detail.into() }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.promise, self.detail)
    }
}

macro_rules! require {
    ($promise:literal, $holds:expr, $($detail:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::auditor::Breach::new($promise, format!($($detail)*)));
        }
    };
}
use require;

type Verdict = Result<(), Breach>;

pub fn audit(shop: &Shop, history: &History, chain: &ModelChain) -> Verdict {
    let audit = Audit { shop, history, chain };
    audit.no_paid_byte_before_payment()?;
    audit.only_the_buyer_gets_the_response()?;
    audit.one_payment_one_execution()?;
    audit.one_payment_one_request()?;
    audit.a_retry_is_not_charged_again()?;
    audit.a_retry_is_not_taken_for_another_request()?;
    audit.unknown_stays_unknown()?;
    audit.the_ledger_equals_the_chain()?;
    audit.every_charge_is_delivered_or_owed()
}

struct Audit<'a> {
    shop: &'a Shop,
    history: &'a History,
    chain: &'a ModelChain,
}

impl Audit<'_> {
    fn visits(&self) -> impl Iterator<Item = (usize, &Visit)> + Clone {
        self.history.visits.iter().enumerate()
    }

    fn route(&self, visit: &Visit) -> &Route {
        self.shop.route(visit.request.path)
    }

    fn visit_of(&self, run: &Run) -> &Visit {
        &self.history.visits[run.visit]
    }

    fn first_use(&self, authorization: B256) -> &Visit {
        let mut visits = self.history.visits.iter();
        visits.find(|it| it.request.payment.id() == authorization).expect("a buyer sent it")
    }

    /// The slot of the payment that the origin was told about.
    fn slot_of(&self, run: &Run) -> SlotKey {
        self.first_use(run.caller.payment_id).request.payment.slot
    }

    fn runs_on(&self, slot: SlotKey) -> impl Iterator<Item = &Run> {
        self.history.runs.iter().filter(move |run| self.slot_of(run) == slot)
    }

    fn served_on(&self, slot: SlotKey) -> impl Iterator<Item = &Visit> {
        self.history
            .visits
            .iter()
            .filter(move |it| it.served_on().is_some_and(|it| it.slot == slot))
    }

    /// The authorization that moved a slot's money to the seller.
    fn charge(&self, slot: &SlotKey) -> Option<Authorization> {
        self.chain.spend_of(slot)?.transfer.filter(|transfer| transfer.to == SELLER)
    }

    /// No reorg reaches the depth, so what was at the depth once is still in the same block.
    fn was_paid(&self, slot: &SlotKey, price: u64, at: Millis) -> bool {
        self.charge(slot).is_some_and(|charge| charge.value.to::<u64>() == price)
            && self
                .chain
                .spend_of(slot)
                .is_some_and(|it| it.block + self.shop.depth <= head_at(at) + 1)
    }
}
