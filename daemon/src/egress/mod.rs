//! The egress module.
