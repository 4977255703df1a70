//! How buyers find what is for sale.
