//! What new commits or a new index would add to a repository.

mod collector;
mod commits;
mod index;
mod renames;
mod sieve;

pub use commits::gains_of_commits;
pub use index::{gains_of_index, sifted_entries};
