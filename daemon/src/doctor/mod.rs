//! The doctor module.
