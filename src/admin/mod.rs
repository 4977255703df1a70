//! The seller's side: who may see the books, and how they are shown.

pub mod access;
