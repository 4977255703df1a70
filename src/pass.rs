//! Passes: signed, expiring tokens for time that was bought.
