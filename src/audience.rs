//! Who pays on a route.
