//! `realmctl`: arguments, one blocking connection, and rendering.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
