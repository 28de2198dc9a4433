//! git's files on the host. They are read directly: running git would run what a workspace names.

pub mod config;
mod history;
mod repository;
mod settings;

pub(super) use self::history::history_notice;
pub use self::repository::Repository;
pub(super) use self::repository::outside_directory;
pub(super) use self::settings::carry_settings;
