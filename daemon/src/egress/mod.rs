//! The daemon's side of the network: it decides on each connection, makes it, and relays it.

mod pattern;
mod settings;

pub use pattern::HostPattern;
pub use settings::{Credential, Proxy, Settings};
