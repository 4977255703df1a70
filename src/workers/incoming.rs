//! A request that has arrived, and the responses of our own that it can get.

use std::rc::Rc;

use url::{Position, Url};
use wasm_bindgen::JsValue;
use worker::web_sys::{Headers, Request, Response};

use super::origin::Handler;
use super::settings::Settings;
use super::{js, log};
use crate::config::Sale;
use crate::http::cors::Site;
use crate::http::{Head, downstream};
use crate::refusal::Refusal;

/// Node's clients refuse a response whose headers pass 16 KB, and the URL is in one.
const MAX_QUOTED_URL_BYTES: usize = 2048;

pub struct Incoming {
    pub request: Request,
    pub headers: Headers,
    pub method: String,
    /// In its WHATWG form, which is the one that is priced, bound and forwarded.
    pub url: Url,
    pub settings: Rc<Settings>,
    /// Stands in for the origin.
    pub handler: Option<Handler>,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).ok().flatten()
    }

    /// Makes a response for a priced path, or for one of our own: no cache may keep it.
    pub fn respond(&self, mut head: Head, body: &JsValue) -> JsValue {
        downstream::forbid_caching(&mut head);
        if let Some(origin) = self.header("origin") {
            Site::new(origin, &self.settings.config.cors_origins).allow(&mut head);
        }
        respond(&head, body)
    }

    pub fn refuse(&self, refusal: &Refusal) -> JsValue {
        self.refuse_with(downstream::refusal_head(refusal), refusal)
    }

    pub fn refuse_with(&self, head: Head, refusal: &Refusal) -> JsValue {
        self.respond(
            head,
            &downstream::refusal_body(refusal, &self.url[..Position::BeforePath]).into(),
        )
    }

    /// Answers a request that has no payment header.
    pub fn ask_to_pay(self, sale: Rc<Sale>, _context: &js::ExecutionContext) -> JsValue {
        self.challenge(&sale, &crate::refusal::Code::PaymentRequired.into())
    }

    /// The 402: `refusal`, with the route's offer and a fresh retry secret.
    pub fn challenge(&self, sale: &Sale, refusal: &Refusal) -> JsValue {
        let secret = match js::random() {
            Ok(secret) => secret,
            Err(outage) => return failure(&outage),
        };
        let fits = self.url.as_str().len() <= MAX_QUOTED_URL_BYTES;
        let url = if fits { self.url.as_str() } else { &self.url[..Position::AfterPath] };
        let url = url.get(..MAX_QUOTED_URL_BYTES).unwrap_or(url);

        let challenge = sale.challenge(&self.method);
        let mut head = downstream::refusal_head(refusal);
        head.add("payment-required", challenge.header(refusal, url, &secret));
        self.respond(head, &challenge.body(refusal, url).into())
    }
}

/// Refuses a request that could not even be read as an [`Incoming`].
pub fn refuse_outright(refusal: &Refusal) -> JsValue {
    let mut head = downstream::refusal_head(refusal);
    downstream::forbid_caching(&mut head);
    respond(&head, &downstream::refusal_body(refusal, "").into())
}

fn respond(head: &Head, body: &JsValue) -> JsValue {
    let body = if downstream::forbids_body(head.status) { &JsValue::NULL } else { body };
    js::new_response(head, body).map_or_else(|outage| failure(&outage), JsValue::from)
}

/// The runtime turns this into a bare 500.
fn failure(outage: &crate::outage::Outage) -> JsValue {
    log::outage("response", outage);
    Response::error().into()
}
