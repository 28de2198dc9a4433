//! The rules in force for a workspace: finding them, following their changes, and reporting on them.

mod case;
mod contract;
mod guards;
mod report;
mod source;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use realm_contract::{Evaluator, Sources};
use realm_proto::{Dirs, Error};
use realm_sandbox::wire;

pub use self::report::{check, init, show};
pub use self::source::Source;
use crate::host::survey::Survey;
use crate::policy::{self, Policy};

#[derive(Debug, Default)]
pub struct InForce {
    pub policy: Policy,
    pub sources: Sources,
    pub contract_path: Option<PathBuf>,
    /// What the user should hear once.
    pub notices: Vec<String>,
    evaluator: OnceLock<Evaluator>,
}

/// One look at the disk.
struct Reading {
    rules: Result<InForce, Error>,
    /// The policy and the contract, where they exist, valid or not.
    files: Vec<PathBuf>,
    survey: Survey,
}

impl InForce {
    pub fn new(policy: Policy, sources: Sources) -> Self {
        Self { policy, sources, ..Self::default() }
    }

    /// The rules as they are on disk. `workspace` is a real path.
    pub fn load(dirs: &Dirs, workspace: &Path) -> Result<Self, Error> {
        Reading::take(dirs, workspace).rules
    }

    pub fn evaluator(&self) -> &Evaluator {
        self.evaluator.get_or_init(|| Evaluator::new(&self.sources))
    }

    pub fn for_keeper(&self) -> wire::Rules {
        let stand_ins = self.policy.stand_ins.iter();
        wire::Rules {
            sources: self.sources.clone(),
            stand_ins: stand_ins.map(|(denied, served)| ((&**denied).into(), (&**served).into())).collect(),
            relayed_ports: Vec::new(),
        }
    }
}

impl PartialEq for InForce {
    fn eq(&self, other: &Self) -> bool {
        (&self.policy, &self.sources, &self.contract_path, &self.notices)
            == (&other.policy, &other.sources, &other.contract_path, &other.notices)
    }
}

impl Reading {
    fn take(dirs: &Dirs, workspace: &Path) -> Self {
        let mut survey = Survey::default();
        let policy = policy::load_surveyed(&mut survey, dirs).transpose();
        let search = contract::search(&mut survey, dirs, workspace);
        let contract_path = search.found.as_ref().map(|found| found.path.clone());
        let files =
            policy.is_some().then(|| dirs.policy()).into_iter().chain(contract_path.clone()).collect();
        let rules = policy.transpose().and_then(|policy| {
            let policy = policy.map(|file| file.for_workspace(workspace)).unwrap_or_default();
            let mut sources = Sources {
                policy_rules: policy.rules.clone(),
                credential_allow: policy.credential_allow.clone(),
                guards: guards::find(&mut survey, dirs, workspace, &search.steps)?,
                ignore_case: case::is_ignored(workspace),
                ..Sources::default()
            };
            if let Some(found) = search.found {
                sources.contract = found.contract?;
                sources.workspace_in_contract = found.workspace_in_contract.into();
            }
            Ok(InForce { contract_path, notices: search.notices, ..InForce::new(policy, sources) })
        });
        Self { rules, files, survey }
    }
}
