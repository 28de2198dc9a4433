//! The files module.
