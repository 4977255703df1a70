//! Runs the pre-flight check.
