//! Living on the host: as a systemd service, or started on demand.

mod limits;

pub use limits::Limits;
