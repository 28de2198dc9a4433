//! The Landlock floor: what a command can do by itself, whatever the gate lets continue.

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use realm_proto::Error;

use crate::kernel::no_landlock;

/// Allows reading and executing all that is mounted, and writing to the files under `writable`.
pub fn apply(writable: &[&str]) -> Result<(), Error> {
    let restrict = || -> Result<(), Box<dyn std::error::Error>> {
        // Listing stays unhandled, so that the kernel checks nothing on a native directory open.
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(ABI::V2) & !AccessFs::ReadDir)?
            // The filter and the namespaces hold these promises. Later kernels add a second lock.
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::Truncate)?
            .scope(Scope::AbstractUnixSocket | Scope::Signal)?
            .create()?
            .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::ReadFile | AccessFs::Execute))?;
        for path in writable {
            ruleset = ruleset
                .add_rule(PathBeneath::new(PathFd::new(path)?, AccessFs::WriteFile | AccessFs::Truncate))?;
        }
        ruleset.restrict_self()?;
        Ok(())
    };
    restrict().map_err(no_landlock)
}
