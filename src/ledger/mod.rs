//! The ledger: a queryable copy of what the slots know, one row per signed authorization.
//!
//! [`Books`] holds all the SQL, and reaches it through [`Database`].
//!
//! - `upsert` takes the slots' rows, and `refund` the operator's word against the chain's.
//! - `filter`, `listing`, `totals` and `export` read.
//! - `sweep` and `upkeep` run on a schedule.

mod books;
mod filter;
mod listing;
mod payment;
mod row;
mod upsert;
pub mod values;

pub use books::{Books, Database, Outcome, Statement};
pub use filter::{Filter, Query};
pub use listing::Page;
pub use payment::{Payment, State};
pub use row::{Delivery, PaymentState, Row};

use crate::outage::Outage;

pub trait Ledger {
    /// Stores all of `rows` or none, within a deadline. A row older than the stored one is ignored.
    async fn upsert(&self, rows: &[Row]) -> Result<(), Outage>;
}
