//! Where every request arrives, and is sent one of four ways: our own paths, the origin, the 402,
//! or a purchase. The 402 is returned at once, with no promise and no outside call.

use serde_json::json;
use url::Url;
use wasm_bindgen::{JsCast, JsValue};
use worker::wasm_bindgen_futures::future_to_promise;
use worker::web_sys::Request;

use super::incoming::{Incoming, refuse_outright};
use super::origin::Handler;
use super::{log, origin, own, paid, settings};
use crate::http::upstream::Purpose;
use crate::http::{OWN_PREFIX, PAYMENT_HEADERS, cors, downstream};
use crate::refusal::Code;
use crate::route::Match;

/// Returns a response, or a promise of one. With a `handler`, that is the origin.
pub fn serve(
    request: Request,
    env: &JsValue,
    context: &JsValue,
    handler: Option<Handler>,
) -> JsValue {
    let settings = match settings::load(env) {
        Ok(settings) => settings,
        Err(error) => {
            log::line(
                &json!({ "event": "misconfigured", "field": error.field, "cause": error.problem }),
                true,
            );
            return refuse_outright(&Code::Misconfigured.saying(error));
        }
    };
    let Ok(mut url) = Url::parse(&request.url()) else {
        return refuse_outright(&Code::BadRequest.saying("its URL cannot be parsed"));
    };
    url.set_fragment(None);
    let incoming = Incoming {
        headers: request.headers(),
        method: request.method(),
        request,
        url,
        settings,
        handler,
    };

    if let Some(path) = incoming.url.path().strip_prefix(OWN_PREFIX) {
        return own::serve(&incoming, path);
    }
    let found = match incoming.settings.config.routes.find(&incoming.method, incoming.url.path()) {
        Ok(Match::Open) => return pass_through(incoming, Purpose::Open),
        Ok(found) => found,
        Err(refusal) => return incoming.refuse(&refusal),
    };
    if incoming.method == "OPTIONS"
        && let Some(method) = incoming.header("access-control-request-method")
    {
        let head = cors::preflight(method, incoming.header("access-control-request-headers"));
        return incoming.respond(head, &JsValue::NULL);
    }

    match found {
        Match::Open | Match::Free => pass_through(incoming, Purpose::Guarded),
        Match::Unlisted(methods) => {
            let detail = r#"price this method too, or give it a route whose price is "free""#;
            let refusal = Code::MethodNotAllowed.saying(format_args!("the seller can {detail}"));
            let mut head = downstream::refusal_head(&refusal);
            head.add("allow", methods.join(", "));
            incoming.refuse_with(head, &refusal)
        }
        Match::Paid(sale) => {
            match PAYMENT_HEADERS.map(|name| incoming.header(name).filter(|it| !it.is_empty())) {
                [None, None] => incoming.challenge(&sale, &Code::PaymentRequired.into()),
                headers => paid::serve(incoming, sale, headers, context.unchecked_ref()),
            }
        }
    }
}

fn pass_through(incoming: Incoming, purpose: Purpose) -> JsValue {
    future_to_promise(async move {
        Ok(match origin::pass_through(&incoming, purpose).await {
            Ok(response) => response.into(),
            Err(refusal) => {
                log::line(
                    &json!({ "event": "origin", "code": refusal.code, "cause": refusal.cause }),
                    true,
                );
                incoming.refuse(&refusal)
            }
        })
    })
    .into()
}
