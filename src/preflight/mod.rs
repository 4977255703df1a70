//! The check that a deployment can be paid.
