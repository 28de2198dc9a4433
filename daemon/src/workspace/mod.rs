//! The workspace module.
