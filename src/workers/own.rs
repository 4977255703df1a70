//! Our own paths, under `/__x402/`.

use wasm_bindgen::JsValue;

use super::incoming::Incoming;
use crate::http::Head;
use crate::refusal::Code;

/// `path` is what follows the prefix.
pub fn serve(incoming: &Incoming, path: &str) -> JsValue {
    match path {
        "health" => {
            let mut head = Head::new(200);
            head.add("content-type", "application/json");
            incoming.respond(head, &r#"{"status":"ok"}"#.into())
        }
        _ => incoming.refuse(&Code::NotFound.into()),
    }
}
