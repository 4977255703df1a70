//! Our own paths, under `/__x402/`.

use serde_json::json;
use wasm_bindgen::JsValue;
use worker::wasm_bindgen_futures::future_to_promise;

use super::clock::RuntimeClock;
use super::incoming::{Incoming, refuse_outright};
use super::js;
use super::ledger::D1Ledger;
use crate::admin::access::Access;
use crate::http::{Head, downstream};
use crate::ledger::Query;
use crate::refusal::{Code, Refusal};
use crate::time::Clock;

/// `path` is what follows the prefix.
pub fn serve(incoming: &Incoming, path: &str) -> JsValue {
    let mut head = Head::new(200);
    head.add("content-type", "application/json");
    match path {
        "health" => incoming.respond(head, &r#"{"status":"ok"}"#.into()),
        "ledger" => {
            let (settings, url) = (incoming.settings.clone(), incoming.url.clone());
            let authorization = incoming.header("authorization").unwrap_or_default();
            let list = async move {
                let now = RuntimeClock.now();
                let token = settings.config.admin_token.as_deref().ok_or(Code::Unauthorized)?;
                if !(Access { token, url: &url, now }).is_bearer(&authorization) {
                    return Err(Code::Unauthorized.into());
                }
                let pairs: Vec<_> = url.query_pairs().into_owned().collect();
                let query = Query::parse(&pairs, now).map_err(|it| Code::BadRequest.saying(it))?;
                let down = |outage| Code::StoreUnavailable.saying(outage);
                let books = D1Ledger::bound(&settings.env).map_err(down)?;
                let page = books.page(&query).await.map_err(down)?;
                let next = page.next_cursor.map(|cursor| cursor.to_string());
                let body = json!({ "payments": page.items, "nextCursor": next });
                downstream::forbid_caching(&mut head);
                Ok::<_, Refusal>(js::new_response(&head, &body.to_string().into()).map_err(down)?)
            };
            future_to_promise(async {
                Ok(list.await.map_or_else(|it| refuse_outright(&it), JsValue::from))
            })
            .into()
        }
        _ => incoming.refuse(&Code::NotFound.into()),
    }
}
