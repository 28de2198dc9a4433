//! The service module.
