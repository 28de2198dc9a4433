//! Limits what a fault in a parser could do.

use std::error::Error;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Enough to check a pack of tens of millions of objects.
const MAX_MEMORY_BYTES: u64 = 4 << 30;

pub fn apply() -> Result<(), Box<dyn Error>> {
    rustix::thread::set_name(c"realm-inspect")?;
    lower(Resource::Data, MAX_MEMORY_BYTES)?;
    lower(Resource::Core, 0)?;
    // Each pack takes two descriptors, and a neglected repository has a thousand packs.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    // This sets no_new_privs too.
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        // Later kernels can also take away truncation, TCP, and signals to other processes.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .set_compatibility(CompatLevel::HardRequirement)
        .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::ReadFile | AccessFs::ReadDir))?
        .restrict_self()?;
    Ok(())
}

fn lower(resource: Resource, limit: u64) -> rustix::io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
    setrlimit(resource, Rlimit { current: limit, maximum: limit })
}
