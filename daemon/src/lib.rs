//! `realmd`: it decides and records.

pub mod audit;
pub mod doctor;
pub mod egress;
pub mod files;
pub mod host;
pub mod policy;
pub mod rules;
pub mod service;
pub mod workspace;

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
