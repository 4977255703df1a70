//! The Cloudflare Workers layer: it turns the runtime's objects into the rules' types and back.
//!
//! `front` is where a request arrives, and `objects` holds the two Durable Objects.

mod clock;
mod departure;
#[cfg(feature = "paywall")]
mod entry;
mod exchange;
mod facilitator;
mod fetch;
mod front;
pub mod guard;
mod incoming;
mod js;
mod ledger;
mod log;
#[cfg(feature = "objects")]
mod objects;
mod origin;
mod own;
mod paid;
mod pass;
mod preflight;
mod settings;
#[cfg(feature = "objects")]
mod storage;
mod stream;
mod stubs;

pub use front::serve;
pub use origin::Handler;
