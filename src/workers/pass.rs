//! Issues and honours passes.
