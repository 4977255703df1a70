//! The guard's answers as the `worker` crate's responses.

use serde_json::json;
use worker::{Headers, Response, Result};

use crate::http::{Head, downstream};
use crate::slot::bound::{Denial, StoredResponse};

/// The same response, which no cache may keep.
pub fn uncacheable(response: Response) -> Result<Response> {
    let kept = response.headers().entries().filter(|(name, _)| !downstream::instructs_caches(name));
    let mut head = Head { status: response.status_code(), headers: kept.collect() };
    downstream::forbid_caching(&mut head);
    Ok(response.with_headers(headers(&head.headers)?))
}

impl Denial {
    /// The refusal as the paywall would send it, less a 402's offer.
    pub fn into_response(self) -> Result<Response> {
        let response = Response::from_json(&json!({ "code": self.code, "message": self.message }))?;
        uncacheable(response.with_status(self.http_status))
    }
}

impl StoredResponse {
    /// Reads a copy of a response, for replay.
    pub async fn copy_of(response: &mut Response) -> Result<Self> {
        Ok(Self {
            status: response.status_code(),
            headers: response.headers().entries().collect(),
            body: response.cloned()?.bytes().await?,
        })
    }

    pub fn into_response(self) -> Result<Response> {
        let head =
            Response::builder().with_status(self.status).with_headers(headers(&self.headers)?);
        Ok(if self.body.is_empty() { head.empty() } else { head.fixed(self.body) })
    }
}

fn headers(pairs: &[(String, String)]) -> Result<Headers> {
    let headers = Headers::new();
    pairs.iter().try_for_each(|(name, value)| headers.append(name, value))?;
    Ok(headers)
}
