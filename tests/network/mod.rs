//! The network, against servers in namespaces that each test makes.

mod lab;
mod servers;

pub use lab::{Network, Side};
pub use servers::{Request, Server};
