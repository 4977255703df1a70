//! Which route prices a request.
//!
//! We cannot know how the origin reads a path, so a path costs what its dearest plausible reading
//! costs. The readings only choose the price: the origin gets the path as it came.

mod patterns;
mod readings;

use std::rc::Rc;

use patterns::{Fit, Patterns, Specificity};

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
    /// Nothing is sold at this path.
    Open,
    /// Free, though other methods on the path are not.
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
    /// As a static host reads them, for which `/a`, `/a.html` and `/a/index.html` are one page.
    pages: Patterns,
}

pub fn is_safe(method: &str) -> bool {
    matches!(method, "GET" | "HEAD")
}

impl Routes {
    pub fn new(routes: Vec<Route>) -> Self {
        let [mut strict, mut lax, mut pages] = <[Patterns; 3]>::default();
        for (index, route) in routes.iter().enumerate() {
            let pattern = readings::decode_within_segments(&route.pattern);
            let loose = readings::loosen(&pattern);
            strict.insert(&pattern, index, Fit::AsWritten);
            lax.insert(&loose, index, Fit::AsWritten);
            page_patterns(&loose).for_each(|(page, fit)| pages.insert(page, index, fit));
        }
        Self { routes, strict, lax, pages }
    }

    pub fn all(&self) -> &[Route] {
        &self.routes
    }

    /// `path` is the path of a parsed URL.
    pub fn find(&self, method: &str, path: &str) -> Result<Match, Refusal> {
        Ok(self.matches(method, path)?.into_iter().fold(Match::Open, Match::or_dearer))
    }

    /// What each plausible reading of the path matches.
    pub fn matches(&self, method: &str, path: &str) -> Result<Vec<Match>, Refusal> {
        let mut found = Vec::new();
        for reading in readings::of(path)? {
            let loose = readings::loosen(&reading);
            let page = readings::page(&loose);
            let forms = [(&self.strict, &*reading), (&self.lax, &*loose), (&self.pages, page)];
            found
                .extend(forms.map(|(patterns, form)| self.choose(method, patterns.matching(form))));
        }
        Ok(found)
    }

    /// Of the routes that match one reading, the most specific one that takes the method decides,
    /// unless a more specific one sells the path under other methods.
    fn choose(&self, method: &str, matching: Vec<(usize, Specificity)>) -> Match {
        let routes =
            matching.iter().filter_map(|&(index, rank)| Some((self.routes.get(index)?, rank)));
        let price = |route: &Route| route.sale.as_ref().map(|sale| sale.price);
        let taking = routes.clone().filter(|(route, _)| route.takes(method));
        let chosen = taking.max_by_key(|&(route, rank)| {
            (rank, route.names(method), !route.methods.is_empty(), price(route))
        });

        let sellers = routes.filter(|(route, _)| route.sale.is_some());
        // A read is no way to a route that sells only writes.
        let is_read = is_safe(method) || method == "OPTIONS";
        let guards = sellers.clone().filter(|&(route, rank)| {
            chosen.is_none_or(|(_, broader)| rank > broader) && (!is_read || route.takes("GET"))
        });
        let mut priced = Vec::new();
        for method in guards.flat_map(|(route, _)| &route.methods) {
            if !priced.contains(method) {
                priced.push(method.clone());
            }
        }
        // Under an exception for every method nothing is sold, and CORS is the origin's to answer.
        let exception = chosen.filter(|(route, _)| route.methods.is_empty());
        if !priced.is_empty() {
            Match::Unlisted(priced)
        } else if let Some(sale) = chosen.and_then(|(route, _)| route.sale.clone()) {
            Match::Paid(sale)
        } else if sellers.clone().any(|(_, rank)| exception.is_none_or(|(_, free)| rank >= free)) {
            Match::Free
        } else {
            Match::Open
        }
    }
}

/// The pages that a loosened pattern covers.
fn page_patterns(loose: &str) -> impl Iterator<Item = (&str, Fit)> {
    let file = loose.strip_suffix(".html").or_else(|| loose.strip_suffix(".*"));
    let named = file.map(|stem| (readings::page(stem), Fit::ByFile));
    let folder = file.and_then(|stem| stem.rsplit_once('/')).filter(|(_, name)| {
        let mut names = Patterns::default();
        names.insert(name, 0, Fit::AsWritten);
        !names.matching("index").is_empty()
    });
    let by_index = folder.map(|(folder, _)| (folder, Fit::ByIndex));
    [(readings::page(loose), Fit::AsWritten)].into_iter().chain(named).chain(by_index)
}

impl Route {
    fn names(&self, method: &str) -> bool {
        self.methods.iter().any(|listed| listed.eq_ignore_ascii_case(method))
    }

    fn takes(&self, method: &str) -> bool {
        self.methods.is_empty() || self.names(method) || method == "HEAD" && self.names("GET")
    }
}

impl Match {
    fn or_dearer(self, other: Self) -> Self {
        let rank = |found: &Self| match found {
            Self::Open => (0, None),
            Self::Free => (1, None),
            Self::Paid(sale) => (2, Some(sale.price)),
            Self::Unlisted(_) => (3, None),
        };
        if rank(&other) > rank(&self) { other } else { self }
    }
}
