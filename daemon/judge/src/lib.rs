//! The judge.

pub mod alias;
pub mod path;
pub mod stat;
pub mod survey;
