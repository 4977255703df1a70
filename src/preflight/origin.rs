//! Does the origin answer us, and does it turn away everybody else?

use futures_util::future::join;

use super::{Check, Probe, Subject, sales};
use crate::config::Config;
use crate::outage::Outage;
use crate::route::Match;
use crate::x402::Flow;

/// A name that no origin has content under.
const MADE_UP: &str = "x402-preflight";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OriginKind {
    /// Code in this Worker.
    Handler,
    Service,
    Assets,
    Url,
    /// The server in the zone's DNS.
    Zone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Via {
    Paywall,
    /// As a stranger would, without `ORIGIN_SECRET`.
    Stranger,
}

pub(super) async fn check(subject: &Subject<'_>, probe: &impl Probe) -> Vec<Check> {
    let made_up = Some(format!("/{MADE_UP}")).filter(|path| runs_unpaid(subject.config, path));
    let made_up = made_up.or_else(|| priced_path(subject.config));
    let (answers, closed) = join(
        check_answers(subject, made_up.as_deref(), probe),
        check_closed(subject, made_up.as_deref(), probe),
    )
    .await;
    vec![answers.named("origin"), closed.named("origin bypass")]
}

const NAME_AN_ORIGIN: &str =
    "Set ORIGIN_URL to the server behind the paywall, or bind ORIGIN_SERVICE or ASSETS.";

/// Whether a visitor can already make the origin answer a `HEAD` here before any money moves.
fn runs_unpaid(config: &Config, path: &str) -> bool {
    match config.routes.find("HEAD", path) {
        Ok(Match::Open | Match::Free) => true,
        Ok(Match::Paid(sale)) => sale.flow("HEAD") == Flow::Authorization,
        Ok(Match::Unlisted(_)) | Err(_) => false,
    }
}

/// A priced path that is safe to ask for. An origin may guard only those.
fn priced_path(config: &Config) -> Option<String> {
    let example = |pattern: &str| {
        let segments = pattern.trim_start_matches('/').split('/');
        let filled = segments.map(|it| if it.contains(['*', ':', '[']) { MADE_UP } else { it });
        format!("/{}", filled.collect::<Vec<_>>().join("/"))
    };
    let is_priced = |path: &str| matches!(config.routes.find("HEAD", path), Ok(Match::Paid(_)));
    sales(config)
        .map(|sale| example(&sale.pattern))
        .find(|path| is_priced(path) && runs_unpaid(config, path))
}

fn not_asked(fix: &str) -> Check {
    Check::warn(
        "Not asked: any request to the origin could run something that is paid for upfront.",
        fix,
    )
}

async fn check_answers(subject: &Subject<'_>, path: Option<&str>, probe: &impl Probe) -> Check {
    let Some(path) = path else { return not_asked("Make one real purchase.") };
    let fix = match subject.origin {
        OriginKind::Url => "Check that ORIGIN_URL is right, and that the server is up.",
        OriginKind::Zone => NAME_AN_ORIGIN,
        OriginKind::Service => "Check the Worker that ORIGIN_SERVICE names, and its log.",
        OriginKind::Handler | OriginKind::Assets => "Check this Worker's log.",
    };
    let status = match probe.origin(path, Via::Paywall).await {
        Ok(status) => status,
        Err(outage) => return Check::fail(format!("The origin gave no answer: {outage}."), fix),
    };
    let detail = format!("The origin answered HEAD {path} with {status}");
    match (status, &subject.config.origin_secret) {
        (402, _) => Check::fail(
            format!("{detail}: it is this paywall, or has one of its own."),
            NAME_AN_ORIGIN,
        ),
        (401 | 403, Some((header, _))) => Check::warn(
            format!("{detail}, though it was sent ORIGIN_SECRET."),
            format!("Check that the origin expects the same value in the {header} header."),
        ),
        // 501 only says that it has no HEAD.
        (500 | 502.., _) => Check::fail(format!("{detail}."), fix),
        _ => Check::pass(format!("{detail}, so it is up.")),
    }
}

async fn check_closed(subject: &Subject<'_>, made_up: Option<&str>, probe: &impl Probe) -> Check {
    let secret_header = subject.config.origin_secret.as_ref().map(|(header, _)| header);
    let set_secret = "set ORIGIN_SECRET, and have the origin answer 403 unless the x402-origin-secret header holds it.";
    let header = match (subject.origin, secret_header) {
        (OriginKind::Handler, _) => {
            return Check::pass("The origin is in this Worker, and has no address of its own.");
        }
        (OriginKind::Assets, _) => {
            return Check::warn(
                "Cloudflare serves assets without running the Worker unless told otherwise, which the Worker cannot see.",
                "Keep run_worker_first = true under [assets], and see that a paid file answers 402.",
            );
        }
        (OriginKind::Service, None) => {
            return Check::warn(
                "The origin's Worker may have a public address too, which this Worker cannot see.",
                format!(
                    "Give it no route, and turn off its workers_dev and preview_urls; or {set_secret}"
                ),
            );
        }
        (OriginKind::Zone, None) => {
            return Check::warn(
                "Whoever finds the server's own address may be served without paying.",
                format!("Put it behind a Cloudflare Tunnel; or {set_secret}"),
            );
        }
        (OriginKind::Url, None) => {
            return Check::fail(
                "The origin cannot tell the paywall from anybody else who knows ORIGIN_URL.",
                format!("Bind it as ORIGIN_SERVICE; or {set_secret}"),
            );
        }
        (_, Some(header)) => header,
    };

    let fix = format!("Have the origin answer 403 unless the {header} header holds ORIGIN_SECRET.");
    let priced = priced_path(subject.config);
    let Some(path) = priced.as_deref().or(made_up) else { return not_asked(&fix) };
    judge_stranger(path, priced.is_some(), probe.origin(path, Via::Stranger).await, fix)
}

fn judge_stranger(path: &str, is_priced: bool, answer: Result<u16, Outage>, fix: String) -> Check {
    let asked = format!("Without ORIGIN_SECRET, HEAD {path} got");
    match answer {
        Ok(status @ (401 | 403)) => Check::pass(format!("{asked} {status}.")),
        Ok(status @ 200..300) if is_priced => {
            Check::fail(format!("{asked} {status}: the origin serves paid paths to anybody."), fix)
        }
        Ok(status) => Check::warn(format!("{asked} {status}, which is not a clear refusal."), fix),
        Err(outage) => {
            Check::warn(format!("{asked} no answer, which is not a clear refusal: {outage}."), fix)
        }
    }
}
