//! What a repository already has: its trusted history, and the present index of each worktree.

mod ancestry;
mod search;

pub use ancestry::Ancestry;
pub use search::{Search, Wanted};
