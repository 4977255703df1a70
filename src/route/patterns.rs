//! Matches a path against every pattern at once, in time that does not grow with their number.
//!
//! The syntax is the official server's: `*` matches anything, slashes included; `:name` and
//! `[name]` match within one segment; and a final `/*` also matches the bare prefix. Path routers
//! allow `*` only at the end, and a regex engine would double the bundle.

use std::cmp::Reverse;

/// More literal bytes, and then fewer stars, make a pattern more specific.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Specificity(usize, Reverse<usize>, Fit);

/// How a pattern fits a page. It decides between patterns that are otherwise as specific.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Through a wildcard that could stand for `index`.
    ByIndex,
    AsWritten,
    /// It names the page's file.
    ByFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Piece {
    Byte(u8),
    Parameter,
    Star,
}

/// A trie whose root is node 0. All of its branches are walked together, so nothing backtracks.
#[derive(Debug)]
pub(super) struct Patterns {
    nodes: Vec<Node>,
}

#[derive(Debug, Default)]
struct Node {
    /// The wildcard that led here, and can take more bytes.
    repeats: Option<Piece>,
    edges: Vec<(Piece, usize)>,
    ends: Vec<(usize, Specificity)>,
}

impl Default for Patterns {
    fn default() -> Self {
        Self { nodes: vec![Node::default()] }
    }
}

impl Patterns {
    pub(super) fn insert(&mut self, pattern: &str, route: usize, fit: Fit) {
        let pieces = pieces(pattern);
        let count = |wanted: fn(&&Piece) -> bool| pieces.iter().filter(wanted).count();
        let literals = count(|piece| matches!(piece, Piece::Byte(_)));
        let stars = Reverse(count(|piece| **piece == Piece::Star));

        self.add(&pieces, (route, Specificity(literals, stars, fit)));
        if let [prefix @ .., Piece::Byte(b'/'), Piece::Star] = &pieces[..] {
            self.add(prefix, (route, Specificity(literals - 1, stars, fit)));
        }
    }

    fn add(&mut self, pieces: &[Piece], end: (usize, Specificity)) {
        let mut at = 0;
        for &piece in pieces {
            let fresh = self.nodes.len();
            let Some(node) = self.nodes.get_mut(at) else { return };
            at = node.edges.iter().find(|(edge, _)| *edge == piece).map_or(fresh, |&(_, to)| to);
            if at == fresh {
                node.edges.push((piece, fresh));
                let repeats = Some(piece).filter(|piece| !matches!(piece, Piece::Byte(_)));
                self.nodes.push(Node { repeats, ..Node::default() });
            }
        }
        self.nodes.get_mut(at).into_iter().for_each(|node| node.ends.push(end));
    }

    /// The routes whose patterns match all of `path`.
    pub(super) fn matching(&self, path: &str) -> Vec<(usize, Specificity)> {
        let (mut active, mut next) = (Vec::new(), Vec::new());
        self.enter(0, &mut active);
        for &byte in path.as_bytes() {
            // With only final stars left, or nothing, the rest of the path changes nothing.
            if active.iter().all(|(_, node)| node.is_final_star()) {
                break;
            }
            for &(at, node) in &active {
                if node.repeats.is_some_and(|piece| piece.takes(byte)) {
                    self.enter(at, &mut next);
                }
                for &(piece, to) in &node.edges {
                    if piece.takes(byte) {
                        self.enter(to, &mut next);
                    }
                }
            }
            std::mem::swap(&mut active, &mut next);
            next.clear();
        }
        let mut found = Vec::new();
        for (_, node) in active {
            found.extend_from_slice(&node.ends);
        }
        found
    }

    /// A star can match nothing, so reaching a node reaches what lies behind its star too.
    fn enter<'a>(&'a self, at: usize, active: &mut Vec<(usize, &'a Node)>) {
        let Some(node) = self.nodes.get(at) else { return };
        if active.iter().all(|&(known, _)| known != at) {
            active.push((at, node));
            for &(piece, to) in &node.edges {
                if piece == Piece::Star {
                    self.enter(to, active);
                }
            }
        }
    }
}

impl Node {
    fn is_final_star(&self) -> bool {
        self.edges.is_empty() && self.repeats == Some(Piece::Star)
    }
}

impl Piece {
    fn takes(self, byte: u8) -> bool {
        match self {
            Self::Byte(literal) => literal == byte,
            Self::Parameter => byte != b'/',
            Self::Star => true,
        }
    }
}

fn pieces(pattern: &str) -> Vec<Piece> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut pieces, mut rest) = (Vec::new(), pattern.as_bytes());
    while let Some((&byte, after)) = rest.split_first() {
        let bracketed = || after.iter().position(|&byte| byte == b']').filter(|&length| length > 0);
        let (piece, skip) = match byte {
            b'*' => (Piece::Star, after.iter().take_while(|&&byte| byte == b'*').count()),
            b':' if after
                .first()
                .is_some_and(|first| in_name(first) && !first.is_ascii_digit()) =>
            {
                (Piece::Parameter, after.iter().take_while(|byte| in_name(byte)).count())
            }
            b'[' => {
                bracketed().map_or((Piece::Byte(byte), 0), |length| (Piece::Parameter, length + 1))
            }
            _ => (Piece::Byte(byte), 0),
        };
        pieces.push(piece);
        rest = after.get(skip..).unwrap_or_default();
    }
    pieces
}
