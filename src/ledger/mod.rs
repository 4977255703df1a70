//! The ledger: a queryable copy of what the slots know, one row per signed authorization.

mod row;

pub use row::{Delivery, PaymentState, Row};

use crate::outage::Outage;

pub trait Ledger {
    /// Stores all of `rows` or none, within a deadline. A row older than the stored one is ignored.
    async fn upsert(&self, rows: &[Row]) -> Result<(), Outage>;
}
