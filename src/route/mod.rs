//! Which route prices a request.
//!
//! We cannot know how the origin reads a path, so a path costs what its dearest plausible reading
//! costs. The readings only choose the price: the origin gets the path as it came.

mod patterns;
mod readings;

use std::rc::Rc;

use patterns::{Patterns, Specificity};

use crate::config::Sale;
use crate::refusal::Refusal;

#[derive(Debug)]
pub struct Route {
    pub pattern: String,
    /// In upper case. Empty stands for all.
    pub methods: Vec<String>,
    /// Absent for a free exception.
    pub sale: Option<Rc<Sale>>,
}

#[derive(Debug, Clone)]
pub enum Match {
    /// No route has anything to say about this path.
    Open,
    /// Free, though other methods on the path, or other paths under its prefix, are not.
    Free,
    /// Neither priced nor safe to give away: many origins answer any method as they answer `GET`.
    /// Holds the methods that are priced.
    Unlisted(Vec<String>),
    Paid(Rc<Sale>),
}

#[derive(Debug)]
pub struct Routes {
    routes: Vec<Route>,
    /// The patterns as an origin that minds case and a final slash reads them, and as one that does not.
    strict: Patterns,
    lax: Patterns,
    any_html: bool,
}

pub fn is_safe(method: &str) -> bool {
    matches!(method, "GET" | "HEAD")
}

impl Routes {
    pub fn new(routes: Vec<Route>) -> Self {
        let (mut strict, mut lax) = (Patterns::default(), Patterns::default());
        let mut any_html = false;
        for (index, route) in routes.iter().enumerate() {
            let pattern = readings::decode_within_segments(&route.pattern);
            let loose = readings::loosen(&pattern);
            strict.insert(&pattern, index);
            lax.insert(&loose, index);
            any_html |= loose.ends_with(".html");
        }
        Self { routes, strict, lax, any_html }
    }

    pub fn all(&self) -> &[Route] {
        &self.routes
    }

    /// `path` is the path of a parsed URL.
    pub fn find(&self, method: &str, path: &str) -> Result<Match, Refusal> {
        let mut found = Match::Open;
        for reading in readings::of(path, self.any_html)? {
            found = found.or_dearer(self.choose(method, self.strict.matching(&reading)));
            found = found
                .or_dearer(self.choose(method, self.lax.matching(&readings::loosen(&reading))));
        }
        Ok(found)
    }

    /// Of the routes that match one reading, the most specific one that takes the method decides.
    fn choose(&self, method: &str, matching: Vec<(usize, Specificity)>) -> Match {
        let routes =
            matching.iter().filter_map(|&(index, rank)| Some((self.routes.get(index)?, rank)));
        let price = |route: &Route| route.sale.as_ref().map(|sale| sale.price);
        let taking = routes.clone().filter(|(route, _)| route.takes(method));
        let chosen =
            taking.max_by_key(|&(route, rank)| (rank, !route.methods.is_empty(), price(route)));
        if let Some(sale) = chosen.and_then(|(route, _)| route.sale.clone()) {
            return Match::Paid(sale);
        }

        // A read is no way to a route that sells only writes.
        let is_read = is_safe(method) || method == "OPTIONS";
        let guards = routes.clone().filter(|&(route, rank)| {
            route.sale.is_some()
                && chosen.is_none_or(|(_, free)| rank > free)
                && (!is_read || route.takes("GET"))
        });
        let priced: Vec<_> = guards.flat_map(|(route, _)| route.methods.clone()).collect();
        if !priced.is_empty() {
            Match::Unlisted(priced)
        } else if routes.clone().any(|(route, _)| route.sale.is_some()) {
            Match::Free
        } else {
            Match::Open
        }
    }
}

impl Route {
    fn takes(&self, method: &str) -> bool {
        let is = |listed: &String| {
            listed.eq_ignore_ascii_case(method) || listed == "GET" && method == "HEAD"
        };
        self.methods.is_empty() || self.methods.iter().any(is)
    }
}

impl Match {
    fn or_dearer(self, other: Self) -> Self {
        let rank = |found: &Self| match found {
            Self::Open => (0, None),
            Self::Free => (1, None),
            Self::Unlisted(_) => (2, None),
            Self::Paid(sale) => (3, Some(sale.price)),
        };
        if rank(&other) > rank(&self) { other } else { self }
    }
}
