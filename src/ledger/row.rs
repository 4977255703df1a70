use serde::{Deserialize, Serialize};

use crate::chain::Spend;
use crate::slot::Label;
use crate::time::Millis;
use crate::x402::SlotKey;
use crate::x402::eip3009::Authorization;

/// What a slot tells the ledger about one authorization.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub slot: SlotKey,
    pub authorization: Authorization,
    /// The slot's revision: of two copies of a row, the higher one is the truth.
    pub revision: u64,
    pub label: Label,
    pub state: PaymentState,
    pub delivery: Delivery,
    pub created_at: Millis,
    pub delivered_at: Option<Millis>,
    /// The transfer that paid, or for `superseded` the event that took the slot.
    pub spend: Option<Spend>,
    /// The final block that made the state terminal.
    pub closed_at_block: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaymentState {
    /// It may have been submitted, and there is no evidence yet.
    Unknown,
    /// A matching transfer was seen, and is not final.
    Confirming,
    Settled,
    /// Its window closed with the slot unspent.
    NotCharged,
    /// Another payload spent the slot, or the payer cancelled it, while its window was open.
    Superseded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Pending,
    Delivered,
    Owed,
    Refunded,
    None,
}
