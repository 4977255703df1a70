//! The ledger in D1.

use wasm_bindgen::prelude::*;
use worker::js_sys::{Array, JSON, Promise};
use worker::wasm_bindgen_futures::JsFuture;

use super::clock::RuntimeClock;
use super::js;
use crate::ledger::{Books, Database, Outcome, Statement};
use crate::outage::Outage;
use crate::time::{Clock, Millis, SECOND};

const DEADLINE: Millis = 9 * SECOND;

#[wasm_bindgen]
extern "C" {
    pub type D1;
    #[wasm_bindgen(method, catch)]
    fn prepare(this: &D1, sql: &str) -> Result<Prepared, JsValue>;
    #[wasm_bindgen(method, catch, js_name = batch)]
    fn send(this: &D1, statements: &Array) -> Result<Promise, JsValue>;

    type Prepared;
    #[wasm_bindgen(method, catch, variadic)]
    fn bind(this: &Prepared, values: &Array) -> Result<Prepared, JsValue>;
}

pub type D1Ledger = Books<D1>;

impl D1Ledger {
    pub fn bound(env: &JsValue) -> Result<Self, Outage> {
        js::property(env, "LEDGER").map(Self).ok_or_else(|| Outage::new("LEDGER is not bound"))
    }
}

impl Database for D1 {
    async fn batch(&self, statements: &[Statement]) -> Result<Vec<Outcome>, Outage> {
        let prepared = Array::new();
        for Statement { sql, values } in statements {
            prepared.push(&self.prepare(sql)?.bind(&js::to_js(values)?)?.into());
        }
        let answer = RuntimeClock.within(DEADLINE, JsFuture::from(self.send(&prepared)?)).await;
        let answer = answer.ok_or_else(|| Outage::new("D1 did not answer in time"))??;
        Ok(serde_json::from_str(&String::from(JSON::stringify(&answer)?))?)
    }
}
