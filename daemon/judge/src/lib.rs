//! The judge.

pub mod path;
pub mod stat;
pub mod survey;
