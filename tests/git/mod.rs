//! A git directory holds data: git works inside, and nothing that a session leaves makes the host's act.

mod config;
mod everyday;
mod hidden;
mod history;
mod hooks;
mod promise;
mod scene;
mod tools;
mod ways;
