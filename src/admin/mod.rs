//! The seller's side: who may see the books, and how they are shown.
//!
//! [`Desk`] answers one request. `access` lets it in, `api` and `dashboard` answer it, and `status`
//! is the one question that anyone may ask.

mod access;
mod api;
mod dashboard;
mod status;

use serde::Serialize;
use url::{Position, Url};

pub use status::payment_status;

use self::access::Access;
use crate::chain::{Chain, Policy};
use crate::config::{Config, ConfigError};
use crate::http::{Head, downstream};
use crate::ledger::{self, Books, Database, Export, Housekeeping};
use crate::outage::Outage;
use crate::preflight::Report;
use crate::refusal::{Code, Refusal};
use crate::slot::Slots;
use crate::time::Millis;

/// The request, and what answering it may take. Every call has a deadline.
pub trait Office: Slots {
    fn header(&self, name: &str) -> Option<String>;
    async fn body(&self, max_bytes: usize) -> Result<Vec<u8>, Refusal>;
    fn books(&self) -> Result<Books<impl Database>, Outage>;
    fn housekeeping(&self) -> Result<Housekeeping, ConfigError>;
    fn chain(&self, chain_id: u64) -> Result<(impl Chain, Policy), ConfigError>;
    async fn preflight(&self) -> Report;
}

pub struct Reply {
    pub head: Head,
    pub body: Vec<u8>,
    /// The rest of the body.
    pub export: Option<Export>,
    /// A fault of ours, for the log.
    pub cause: Option<String>,
}

pub struct Desk<'a, O> {
    pub office: &'a O,
    pub config: &'a Config,
    pub method: &'a str,
    pub url: &'a Url,
    pub now: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Path {
    Ledger,
    Csv,
    Totals,
    Owed,
    Stuck,
    Unmatched,
    Usage,
    Refunds,
    Prune,
    Preflight,
    Dashboard,
    SignIn,
    SignOut,
    RefundForm,
}

impl Path {
    /// With the method that it takes.
    fn find(path: &str) -> Option<(Self, &'static str)> {
        Some(match path.trim_end_matches('/') {
            "ledger" => (Self::Ledger, "GET"),
            "ledger.csv" => (Self::Csv, "GET"),
            "ledger/totals" => (Self::Totals, "GET"),
            "ledger/owed" => (Self::Owed, "GET"),
            "ledger/stuck" => (Self::Stuck, "GET"),
            "ledger/unmatched" => (Self::Unmatched, "GET"),
            "ledger/usage" => (Self::Usage, "GET"),
            "ledger/refunds" => (Self::Refunds, "POST"),
            "ledger/prune" => (Self::Prune, "POST"),
            "preflight" => (Self::Preflight, "GET"),
            "dashboard" => (Self::Dashboard, "GET"),
            "dashboard/sign-in" => (Self::SignIn, "POST"),
            "dashboard/sign-out" => (Self::SignOut, "POST"),
            "dashboard/refund" => (Self::RefundForm, "POST"),
            _ => return None,
        })
    }
}

impl<O: Office> Desk<'_, O> {
    /// `path` is what follows our prefix. No reply grants another site anything.
    pub async fn answer(&self, path: &str) -> Reply {
        let mut reply = self.route(path).await.unwrap_or_else(Reply::from);
        downstream::forbid_caching(&mut reply.head);
        reply.head.add("x-content-type-options", "nosniff");
        reply.head.add("cross-origin-resource-policy", "same-origin");
        // A page of the origin that opens one of ours in a window must not read it.
        reply.head.add("cross-origin-opener-policy", "same-origin");
        if reply.head.status == 401 {
            reply.head.add("www-authenticate", "Bearer");
        }
        reply
    }

    async fn route(&self, path: &str) -> Result<Reply, Refusal> {
        let (path, method) = Path::find(path).ok_or(Code::NotFound)?;
        let token = self.config.admin_token.as_deref();
        let token = token.ok_or_else(|| Code::Unauthorized.saying("ADMIN_TOKEN is not set"))?;
        let access = Access { token, url: self.url, now: self.now };
        if self.method != method {
            let mut reply = Reply::from(Refusal::from(Code::MethodNotAllowed));
            reply.head.add("allow", method);
            return Ok(reply);
        }

        let is_admitted = self.is_admitted(&access, path);
        match path {
            Path::SignIn => self.sign_in(&access).await,
            Path::SignOut if self.is_from_our_page() => Ok(dashboard::sign_out(&access)),
            Path::Dashboard | Path::RefundForm if !is_admitted => dashboard::sign_in_page(None),
            Path::SignOut => Err(Code::Unauthorized.into()),
            _ if !is_admitted => Err(Code::Unauthorized.into()),
            Path::Ledger => self.list(self.query(&[])?).await,
            Path::Owed => self.list_only(|filter| filter.owed()).await,
            Path::Stuck => self.list_only(|filter| filter.stuck(self.now)).await,
            Path::Csv => self.export().await,
            Path::Totals => self.totals().await,
            Path::Unmatched => self.unmatched().await,
            Path::Usage => self.usage().await.map(|usage| Reply::json(&usage)),
            Path::Refunds => self.refund().await.map(|payment| Reply::json(&payment)),
            Path::Prune => self.prune().await,
            Path::Preflight => Ok(Reply::json(&self.office.preflight().await)),
            Path::Dashboard => self.dashboard(None).await,
            Path::RefundForm => self.refund_form().await,
        }
    }

    /// The origin's pages share our site, so the cookie opens only whole pages, never a script's
    /// `fetch` or a frame, and posts only what the chain must bear out.
    fn is_admitted(&self, access: &Access, path: Path) -> bool {
        let header = |name| self.office.header(name);
        header("authorization").is_some_and(|it| access.is_bearer(&it))
            || header("cookie").is_some_and(|it| access.has_session(&it))
                && header("sec-fetch-dest").is_none_or(|it| it == "document")
                && (self.method == "GET" || path == Path::RefundForm && self.is_from_our_page())
    }

    fn is_from_our_page(&self) -> bool {
        match self.office.header("sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => {
                self.office.header("origin").as_deref() == Some(&self.url[..Position::BeforePath])
            }
        }
    }

    fn books(&self) -> Result<Books<impl Database>, Refusal> {
        self.office.books().map_err(ledger::unavailable)
    }
}

impl Reply {
    fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let mut head = Head::new(status);
        head.add("content-type", content_type);
        Self { head, body: body.into(), export: None, cause: None }
    }

    fn json(value: &impl Serialize) -> Self {
        Self::new(200, "application/json", serde_json::to_vec(value).unwrap_or_default())
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self {
            head: downstream::refusal_head(&refusal),
            body: downstream::refusal_body(&refusal, "").into(),
            export: None,
            cause: refusal.cause,
        }
    }
}
