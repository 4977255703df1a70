//! Passes: a route sells time, and a signed token opens it until that time is up.
//!
//! Checking a token takes the secret and the clock, and nothing else.

pub mod cookies;
mod token;

use alloy_primitives::B256;
use url::{Position, Url};

use cookies::Jar;
pub use token::{Keys, Pass};

use crate::config::Sale;
use crate::hash;
use crate::http::Head;
use crate::route::Routes;
use crate::slot::PassTerms;
use crate::time::{Millis, SECOND};
use crate::x402::network;

/// Carries a token to the buyer, and one or more back, with commas between them.
pub const HEADER: &str = "x402-pass";
const EXPIRY_HEADER: &str = "x402-pass-expires";

/// The pass that a route sells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub duration: Millis,
    pub reach: Reach,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// One path and query.
    Resource,
    /// Every request that the route prices.
    Route,
}

/// The pass that this request buys, and that opens it. A path that the origin could read as
/// another route's has none, whatever that route costs: it is sold one request at a time.
pub fn terms(sale: &Sale, routes: &Routes, method: &str, url: &Url) -> Option<PassTerms> {
    let Plan { duration, reach } = sale.pass?;
    if !sale.is_alone_at(routes, method, url.path()) {
        return None;
    }
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let resource = match reach {
        Reach::Resource => &url[Position::BeforePath..Position::AfterQuery],
        Reach::Route => "",
    };
    // A pattern and its methods name one route. The price is left out, so a pass outlives a change.
    let parts = [host, &sale.pattern, &sale.methods.join(" "), resource];
    Some(PassTerms { scope: hash::tagged("pass scope", &parts.map(str::as_bytes)), duration })
}

/// What a request has to show.
#[derive(Debug, Clone, Default)]
pub struct Shown {
    pub header: String,
    pub cookies: String,
}

impl Shown {
    pub fn pass_for(&self, scope: &B256, keys: &Keys, now: Millis) -> Option<Pass> {
        let in_header = self.header.split(',').take(cookies::MOST);
        let mut tokens = in_header.chain(cookies::tokens_for(&self.cookies, scope));
        tokens.find_map(|token| keys.open(token.trim(), scope, now))
    }
}

impl Pass {
    /// Adds the pass to a response, for agents and for browsers.
    pub fn hand_over(
        &self,
        head: &mut Head,
        (keys, scope): (&Keys, &B256),
        jar: &Jar,
        now: Millis,
    ) {
        if self.until <= now {
            return;
        }
        let token = keys.sign(self, scope);
        for cookie in jar.store(scope, &token, self.until - now) {
            head.add("set-cookie", cookie);
        }
        head.add(HEADER, token);
        head.add(EXPIRY_HEADER, (self.until / SECOND).to_string());
    }

    /// The headers that we set on a request under this pass. It has no amount: it pays nothing.
    pub fn origin_headers(&self, idempotency_key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![
            ("x402-payer", self.payer.to_string()),
            ("x402-network", network::caip2(self.chain_id)),
            ("x402-payment-id", self.payment_id.to_string()),
            (EXPIRY_HEADER, (self.until / SECOND).to_string()),
        ];
        // One payer must not reach what the origin keeps under another's key.
        let own_key = |key: &str| {
            hex::encode(hash::tagged("key under a pass", &[self.payer.as_slice(), key.as_bytes()]))
        };
        headers.extend(idempotency_key.map(|key| ("idempotency-key", own_key(key))));
        headers
    }
}
