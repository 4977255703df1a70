//! Records that a release has written stay in Durable Objects across deploys, so every later
//! release must open them whole. Add fixtures for a new format; never change the old ones.

use std::cell::Cell;
use std::fs;

use alloy_primitives::B256;
use futures_util::FutureExt;
use serde_json::{Map, Value};
use x402_edge_guard::outage::Outage;
use x402_edge_guard::payer::PayerObject;
use x402_edge_guard::slot::{Call, SlotObject};
use x402_edge_guard::storage::{Record, Storage};
use x402_edge_guard::time::Millis;

use crate::executor::Executor;

/// One object's stored records. Reading one checks that nothing of it is dropped or changed.
struct Fixture {
    records: Map<String, Value>,
    opened: Cell<usize>,
}

fn fixtures(name: &str) -> Vec<Fixture> {
    let path = format!("{}/tests/simulation/fixtures/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let open =
        |line| Fixture { records: serde_json::from_str(line).unwrap(), opened: Cell::new(0) };
    let text = fs::read_to_string(path).unwrap();
    let fixtures: Vec<_> = text.lines().map(open).collect();
    assert!(!fixtures.is_empty());
    fixtures
}

/// A later release may add fields.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                assert_kept(
                    field,
                    new.get(name).unwrap_or_else(|| panic!("{path} is lost")),
                    &path,
                );
            }
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "the length of {path}");
            items.iter().enumerate().for_each(|(at, item)| assert_kept(item, &new[at], path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

impl Storage for Fixture {
    fn get<T: Record>(&self, key: &str) -> Result<Option<T>, Outage> {
        let record: T = serde_json::from_str(&self.records[key].to_string())?;
        assert_kept(&self.records[key], &serde_json::to_value(&record)?, key);
        self.opened.update(|opened| opened + 1);
        Ok(Some(record))
    }

    fn list<T: Record>(&self, prefix: &str) -> Result<Vec<(String, T)>, Outage> {
        let keys = self.records.keys().filter(|key| key.starts_with(prefix));
        keys.map(|key| Ok((key.clone(), self.get(key)?.unwrap()))).collect()
    }

    fn get_bytes(&self, _: &str) -> Result<Option<Vec<u8>>, Outage> {
        Ok(None)
    }

    fn put<T: Record>(&self, _: &str, _: &T) -> Result<(), Outage> {
        Ok(())
    }

    fn put_bytes(&self, _: &str, _: &[u8]) -> Result<(), Outage> {
        Ok(())
    }

    fn delete(&self, _: &str) -> Result<bool, Outage> {
        Ok(true)
    }

    async fn delete_all(&self) -> Result<(), Outage> {
        Ok(())
    }

    async fn alarm(&self) -> Result<Option<Millis>, Outage> {
        Ok(None)
    }

    async fn set_alarm(&self, _: Millis) -> Result<(), Outage> {
        Ok(())
    }
}

#[test]
fn slots_of_format_1_open_whole() {
    for storage in &fixtures("slots-1") {
        let key = serde_json::from_value(storage.records["slot"]["key"].clone()).unwrap();
        let object = SlotObject { key, storage, clock: &Executor::default() };
        let call = Call::Status { authorization: B256::ZERO };
        object.call(&call, &[]).now_or_never().unwrap().unwrap();
        assert_eq!(storage.opened.get(), storage.records.len());
    }
}

#[test]
fn payers_of_format_1_open_whole() {
    for storage in &fixtures("payers-1") {
        let object = PayerObject { storage, clock: &Executor::default() };
        object.alarm().now_or_never().unwrap().unwrap();
        assert_eq!(storage.opened.get(), storage.records.len());
    }
}
