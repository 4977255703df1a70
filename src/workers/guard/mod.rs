//! The guard, for another Rust Worker.
