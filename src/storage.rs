//! What a Durable Object's rules need from its storage.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::outage::Outage;
use crate::time::{MINUTE, Millis};

pub trait Record: Serialize + DeserializeOwned + Clone + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + 'static> Record for T {}

/// One object's keys and its alarm.
///
/// No method lets another event into the object, the `async` ones included. So a read, a decision
/// and a write are atomic as long as nothing else is awaited between them.
pub trait Storage {
    fn get<T: Record>(&self, key: &str) -> Result<Option<T>, Outage>;
    fn put<T: Record>(&self, key: &str, value: &T) -> Result<(), Outage>;
    fn list<T: Record>(&self, prefix: &str) -> Result<Vec<(String, T)>, Outage>;
    fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>, Outage>;
    fn put_bytes(&self, key: &str, value: &[u8]) -> Result<(), Outage>;
    /// Returns whether the key existed.
    fn delete(&self, key: &str) -> Result<bool, Outage>;

    /// Removes every key and the alarm, after which the object costs nothing.
    async fn delete_all(&self) -> Result<(), Outage>;
    async fn alarm(&self) -> Result<Option<Millis>, Outage>;
    async fn set_alarm(&self, at: Millis) -> Result<(), Outage>;

    /// Makes sure that the alarm rings within `delay`. Setting one is billed, so one that is early
    /// enough stays, unless it is so overdue that the platform may have dropped it.
    async fn wake_within(&self, delay: Millis, now: Millis) -> Result<(), Outage> {
        let early_enough = now.saturating_sub(5 * MINUTE)..=now + delay;
        match self.alarm().await? {
            Some(at) if early_enough.contains(&at) => Ok(()),
            _ => self.set_alarm(now + delay).await,
        }
    }
}

/// Refuses a record that a later release wrote: rewriting it would drop what we do not understand.
pub fn check_format(found: u32, known: u32) -> Result<(), Outage> {
    if found > known {
        return Err(Outage(format!("the record has format {found}; this release reads {known}")));
    }
    Ok(())
}
