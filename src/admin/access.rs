//! Who may see the books: the bearer of `ADMIN_TOKEN`, or of a cookie that it signed.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use url::Url;

use crate::hash::sha256;
use crate::http::OWN_PREFIX;
use crate::time::{HOUR, Millis, SECOND};

const COOKIE: &str = "x402-admin";
const SESSION: Millis = 12 * HOUR;

pub struct Access<'a> {
    pub token: &'a str,
    /// The request's, since a session is good for one site.
    pub url: &'a Url,
    pub now: Millis,
}

impl Access<'_> {
    /// Compares digests, so that not even the token's length shows in the time taken.
    pub fn is_token(&self, offered: &str) -> bool {
        sha256(offered.trim()).ct_eq(sha256(self.token).as_slice()).into()
    }

    pub fn is_bearer(&self, authorization: &str) -> bool {
        (authorization.split_once(' '))
            .is_some_and(|(scheme, it)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(it))
    }

    pub fn has_session(&self, cookies: &str) -> bool {
        let ours = cookies.split(';').filter_map(|it| it.trim().strip_prefix(COOKIE));
        ours.filter_map(|rest| rest.strip_prefix('=')).any(|value| {
            let until = value.split('.').next().and_then(|until| until.parse().ok());
            let expected = until.filter(|&until| self.now < until).and_then(|it| self.session(it));
            expected.is_some_and(|expected| expected.as_bytes().ct_eq(value.as_bytes()).into())
        })
    }

    /// The `Set-Cookie` that signs in.
    pub fn sign_in(&self) -> String {
        self.cookie(&self.session(self.now + SESSION).unwrap_or_default(), SESSION)
    }

    pub fn sign_out(&self) -> String {
        self.cookie("", 0)
    }

    fn session(&self, until: Millis) -> Option<String> {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.token.as_bytes()).ok()?;
        mac.update(format!("admin session {} {until}", self.url.authority()).as_bytes());
        Some(format!("{until}.{}", hex::encode(mac.finalize().into_bytes())))
    }

    /// Its path keeps it from the origin.
    fn cookie(&self, value: &str, life: Millis) -> String {
        let secure = if self.url.scheme() == "https" { "; Secure" } else { "" };
        let seconds = life / SECOND;
        format!(
            "{COOKIE}={value}; Path={OWN_PREFIX}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_its_time_its_token_or_its_site() {
        let (url, elsewhere) =
            ("https://shop.test/".parse().unwrap(), "https://other.test/".parse().unwrap());
        let access = Access { token: "secret", url: &url, now: 1000 };
        let set_cookie = access.sign_in();
        let cookie = format!("a=b; {}", set_cookie.split(';').next().unwrap());

        assert!(set_cookie.ends_with("HttpOnly; SameSite=Strict; Secure"));
        assert!(Access { now: SESSION, ..access }.has_session(&cookie));
        assert!(!Access { now: SESSION + 1000, ..access }.has_session(&cookie));
        assert!(!Access { token: "changed", ..access }.has_session(&cookie));
        assert!(!Access { url: &elsewhere, ..access }.has_session(&cookie));
        assert!(!access.has_session(&cookie.replace("x402-admin=", "x402-admin=9")));
    }

    #[test]
    fn only_the_whole_token_is_a_bearer() {
        let access = Access { token: "secret", url: &"http://a.test".parse().unwrap(), now: 0 };
        assert!(access.is_bearer("bearer  secret"));
        for wrong in ["", "secret", "Bearer ", "Bearer secre", "Bearer secrets", "Basic secret"] {
            assert!(!access.is_bearer(wrong), "{wrong}");
        }
    }
}
