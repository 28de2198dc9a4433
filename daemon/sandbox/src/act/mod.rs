//! The only code that changes a user's file, for the gate and for the file API.
//!
//! Both first resolve a path, and then have the judge decide. Each change then is one [`Effect`],
//! and passes through [`Effect::apply`]. Bytes for a guarded name come by way of an [`Intake`].

mod descriptors;
mod effect;
mod intake;
pub mod order;
mod snapshot;

pub use self::descriptors::{OwnDescriptors, read_link};
pub use self::effect::{Effect, Named};
pub use self::intake::Intake;
pub use self::snapshot::Snapshot;
