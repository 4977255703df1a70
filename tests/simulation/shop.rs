//! What the seller offers, and the order that the front Worker would make of a request.

use alloy_primitives::{Address, B256, U256};
use x402_edge_guard::chain::Policy;
use x402_edge_guard::gate::Order;
use x402_edge_guard::refusal::Code;
use x402_edge_guard::slot::{Binding, Label, PassTerms, Terms};
use x402_edge_guard::time::{MINUTE, Millis, SECOND};
use x402_edge_guard::x402::Flow;

use crate::chain::BLOCK_MS;
use crate::dice::Dice;
use crate::history::Request;

pub const SELLER: Address = Address::repeat_byte(0x5e);
pub const STORE_CAP: usize = 16;

#[derive(Debug, Clone)]
pub struct Shop {
    pub depth: u64,
    /// The most blocks that the node searches in one call.
    pub log_span: u64,
    pub origin_timeout: Millis,
    pub settle_timeout: Millis,
    pub routes: Vec<Route>,
}

#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub price: u64,
    pub terms: Terms,
    pub too_large: bool,
    pub moved: Option<Moved>,
}

/// Where the origin redirects a route's requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moved {
    SamePrice,
    OtherPrice,
    /// A 303: the work is done, and its result is at a paid path.
    SeeOther,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Path {
    pub route: usize,
    pub item: u8,
    /// It is where the item's redirect leads.
    pub is_target: bool,
}

impl Route {
    pub fn plain(flow: Flow) -> Self {
        let safe = flow == Flow::Authorization;
        let terms = Terms { flow, safe, max_runs: 3, replay_window: 15 * MINUTE, pass: None };
        Self { price: 10, terms, too_large: false, moved: None }
    }

    fn random(dice: &Dice) -> Self {
        let usual = Self::plain(dice.pick(&[Flow::Authorization, Flow::Upfront])).terms;
        let pass = PassTerms { scope: dice.word(), duration: dice.pick(&[MINUTE, 60 * MINUTE]) };
        let terms = Terms {
            safe: usual.safe ^ dice.percent(15),
            max_runs: dice.pick(&[1, 3, 3, 3]),
            replay_window: dice.pick(&[MINUTE, 15 * MINUTE, 15 * MINUTE]),
            pass: dice.percent(15).then_some(pass),
            ..usual
        };
        let moved = dice.pick(&[Moved::OtherPrice, Moved::SeeOther]);
        let moved = if dice.percent(65) { Moved::SamePrice } else { moved };
        Self {
            price: dice.pick(&[10, 10, 25]),
            terms,
            too_large: dice.percent(15),
            moved: dice.percent(15).then_some(moved),
        }
    }
}

impl Shop {
    pub fn of(route: Route) -> Self {
        Self {
            depth: 1,
            log_span: 10_000,
            origin_timeout: 30 * SECOND,
            settle_timeout: 20 * SECOND,
            routes: vec![route],
        }
    }

    pub fn random(dice: &Dice) -> Self {
        Self {
            depth: dice.pick(&[1, 3]),
            log_span: dice.pick(&[5, 100, 10_000]),
            origin_timeout: dice.pick(&[5 * SECOND, 30 * SECOND]),
            settle_timeout: dice.pick(&[8 * SECOND, 20 * SECOND]),
            routes: vec![Route::random(dice), Route::random(dice)],
        }
    }

    pub fn policy(&self) -> Policy {
        Policy { confirmations: self.depth, block_ms: BLOCK_MS }
    }

    pub fn route(&self, path: Path) -> &Route {
        &self.routes[path.route]
    }

    pub fn order(&self, request: &Request, now: Millis) -> Order {
        let Request { payment, path, key, .. } = request;
        let (route, authorization) = (self.route(*path), payment.signed.authorization);
        let objection = if authorization.value != U256::from(route.price) {
            Some(Code::AmountMismatch.into())
        } else {
            (authorization.expires_at() < now + 10 * SECOND).then(|| Code::NonceExpired.into())
        };
        Order {
            slot: payment.slot,
            signed: payment.signed.clone(),
            secret: payment.secret,
            binding: path.binding(authorization.value),
            keys: key.iter().map(|key| B256::with_last_byte(*key)).collect(),
            terms: route.terms,
            label: Label {
                route: format!("/{}/*", path.route),
                method: if route.terms.safe { "GET" } else { "POST" }.into(),
                symbol: "USDC".into(),
                decimals: 6,
            },
            objection,
            policy: self.policy(),
            origin_timeout: self.origin_timeout,
            settle_timeout: self.settle_timeout,
            store_cap: STORE_CAP,
        }
    }
}

impl Path {
    pub const fn new(route: usize, item: u8) -> Self {
        Self { route, item, is_target: false }
    }

    pub fn target(self) -> Self {
        Self { is_target: true, ..self }
    }

    pub fn binding(self, amount: U256) -> Binding {
        let digest = |kind: u8, amount: u8| {
            let Self { route, item, is_target } = self;
            B256::left_padding_from(&[kind, route as u8, item, is_target.into(), amount])
        };
        Binding {
            request: digest(1, amount.to()),
            lookalike: digest(2, amount.to()),
            resource: digest(3, 0),
        }
    }
}
