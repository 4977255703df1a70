//! The 402 that a browser gets.
