//! The contracts of the projects in a mounted folder, read when a call first leads into one.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use realm_contract::{Contract, Evaluator, Sources, Target, TargetKind, yaml};

use crate::path;
use crate::stat::Stat;
use crate::survey::{Survey, Trail};

/// Where a project's contract can be, in order.
pub const CONTRACT_FOLDERS: [&str; 2] = [".realm", ".deepcode"];
pub const CONTRACT_NAMES: [&str; 2] = ["file-contract.yaml", "file-contract.yml"];
/// Some editors move a file away and then write its successor. For this long, a contract or policy
/// that has gone is expected back, and its rules stay.
pub const GRACE: Duration = Duration::from_millis(600);

pub struct Project {
    /// Where its globs start.
    pub base: Vec<u8>,
    /// The error says what is wrong with the contract.
    pub evaluator: Result<Evaluator, String>,
    survey: Survey,
}

/// With the time since which its contract has been gone.
type Known = (Arc<Project>, Option<Instant>);

/// By base.
#[derive(Default)]
pub struct Projects(Mutex<HashMap<Vec<u8>, Known>>);

impl Projects {
    pub fn at(&self, base: &[u8], held: BorrowedFd<'_>, ignore_case: bool) -> Option<Arc<Project>> {
        let known = self.0.lock().unwrap().get(base).map(|(project, _)| project.clone());
        if let Some(project) = known.filter(|known| known.survey.is_current()) {
            return Some(project);
        }
        let may_have_one = CONTRACT_FOLDERS.iter().any(|name| Stat::at(held, *name).is_ok());
        let found =
            may_have_one.then(|| Project::read(path::to_std(base), ignore_case)).flatten().map(Arc::new);
        let mut projects = self.0.lock().unwrap();
        if let Some(project) = &found {
            projects.insert(base.into(), (project.clone(), None));
            return found;
        }
        let (project, gone_since) = projects.get_mut(base)?;
        if gone_since.get_or_insert_with(Instant::now).elapsed() < GRACE {
            return Some(project.clone());
        }
        projects.remove(base);
        None
    }
}

impl Project {
    fn read(base: &Path, ignore_case: bool) -> Option<Self> {
        let mut survey = Survey::default();
        let mut files = CONTRACT_FOLDERS
            .iter()
            .flat_map(|folder| CONTRACT_NAMES.map(|name| base.join(folder).join(name)));
        let (file, trail) = files.find_map(|file| {
            let trail = survey.follow(&file);
            (!trail.is_absent()).then_some((file, trail))
        })?;
        let contract = match survey.read(&trail, yaml::MAX_BYTES + 1) {
            Ok(bytes) => Contract::parse(&bytes).map_err(|error| format!("{}:{error}", file.display())),
            Err(error) => Err(format!("{} cannot be read: {error}", file.display())),
        };
        let evaluator = contract.map(|contract| {
            Evaluator::new(&Sources {
                contract,
                targets: steps(&trail, base),
                ignore_case,
                ..Sources::default()
            })
        });
        Some(Self { base: path::of(base).to_vec(), evaluator, survey })
    }
}

/// The names in the project through which its contract is reached.
fn steps(trail: &Trail, base: &Path) -> Vec<Target> {
    let inside =
        trail.steps.iter().filter(|step| *step != base).filter_map(|step| step.strip_prefix(base).ok());
    inside
        .map(|step| Target { path: step.into(), subtree: false, kind: TargetKind::SelfProtection })
        .collect()
}
