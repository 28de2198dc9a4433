//! Completions and man pages, made from the same definitions as the help.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::failure::{Explain, Result};
use crate::output;

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "realmctl", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

pub fn man_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .or_cannot(format_args!("write to {}", folder.display()), "name a folder that you own")
}
