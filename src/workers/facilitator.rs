//! Calls a network's facilitator with its credentials.

use super::clock::RuntimeClock;
use super::{fetch, js};
use crate::config::{Credentials, Network};
use crate::outage::Outage;
use crate::time::Clock;

/// Posts `body` to an endpoint such as `verify`, or without one gets it. The caller sets the deadline.
pub async fn call(
    network: &Network,
    endpoint: &str,
    body: Option<&str>,
) -> Result<(u16, Vec<u8>), Outage> {
    let mut url = network.facilitator_url.clone();
    url.set_path(&format!("{}/{endpoint}", url.path().trim_end_matches('/')));

    let bearer;
    let credentials = match &network.credentials {
        None => None,
        Some(Credentials::Header(name, value)) => Some((name.as_str(), value.as_str())),
        Some(Credentials::Cdp(key)) => {
            let method = if body.is_some() { "POST" } else { "GET" };
            bearer =
                format!("Bearer {}", key.jwt(method, &url, RuntimeClock.now(), &js::random()?));
            Some(("authorization", bearer.as_str()))
        }
    };
    fetch::call(url.as_str(), credentials, body).await
}
