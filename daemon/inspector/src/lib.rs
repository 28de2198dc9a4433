//! Finds out what git's binary files would bring into a checkout.
//!
//! A session writes these files, so they are parsed in a process of their own, `realmd inspect`,
//! which can change nothing and whose crash costs one answer. [`Inspector`] is the caller's handle
//! to that process. The inspector reports facts, and the caller judges them.

mod client;
mod pool;
mod process;
mod types;
mod wire;

pub use client::Inspector;
pub use process::main;
pub use types::{Gain, Gains, HashKind, RefValue, Repository, Tracked, Unreadable, blob_id};
