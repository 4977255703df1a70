//! The ledger in D1.

use wasm_bindgen::JsValue;

use crate::ledger::{Ledger, Row};
use crate::outage::Outage;

pub struct D1Ledger;

impl D1Ledger {
    pub fn bound(_env: &JsValue) -> Result<Self, Outage> {
        Ok(Self)
    }
}

impl Ledger for D1Ledger {
    async fn upsert(&self, _rows: &[Row]) -> Result<(), Outage> {
        Err(Outage::new("the ledger is not built yet"))
    }
}
