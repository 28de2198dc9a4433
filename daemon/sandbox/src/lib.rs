//! The sandbox: its mount plan, its keeper and init processes, and the gate.

mod spec;
mod variables;
pub mod wire;

pub use spec::{GeneratedFile, Link, Mount, Spec};
pub use variables::Variables;
