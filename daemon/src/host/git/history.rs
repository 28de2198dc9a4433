//! Rules bind names, so a denied file that git tracks can still be read from git's objects.

use std::path::Path;
use std::sync::{Mutex, Weak};
use std::time::Duration;

use realm_contract::{Evaluator, GuardKind, Kind, Sources};
use realm_proto::{Access, Verdict, printable};
use realm_sandbox::git::{self, Index};

use crate::rules::InForce;

/// About 300 files, which are judged within a start's budget.
const MAX_PROMPT_INDEX_BYTES: u64 = 32 << 10;
/// Keeps a larger index from competing with the session's first command.
const DELAY: Duration = Duration::from_secs(1);
const MAX_NAMES: usize = 3;

/// Returns the notice if the index is small. For a larger one it is put in `late` afterwards.
pub fn history_notice(workspace: &Path, rules: &InForce, late: Weak<Mutex<Vec<String>>>) -> Option<String> {
    let Sources { contract, policy_rules, .. } = &rules.sources;
    let mut reads = contract
        .rules
        .iter()
        .chain(policy_rules)
        .filter_map(|rule| rule.read)
        .chain([contract.defaults.read]);
    reads.find(|&verdict| verdict == Verdict::Deny)?;
    let git_dir = git::dir_of(workspace)?;
    if git_dir.join("index").metadata().ok()?.len() <= MAX_PROMPT_INDEX_BYTES {
        return notice(&git_dir, rules.evaluator());
    }
    let sources = rules.sources.clone();
    let search = move || {
        std::thread::sleep(DELAY);
        let late = late.upgrade()?;
        let notice = notice(&git_dir, &Evaluator::new(&sources))?;
        late.lock().unwrap().push(notice);
        Some(())
    };
    if let Err(error) = std::thread::Builder::new().name("git-index".into()).spawn(search) {
        tracing::warn!("cannot look for denied files in git's index: {error}");
    }
    None
}

fn notice(git_dir: &Path, evaluator: &Evaluator) -> Option<String> {
    let index = Index::read(git_dir)?;
    // The credential rule lets the tracked bytes be read anyway, so it promises nothing about them.
    let (mut names, mut more) = (Vec::new(), 0);
    index.for_each_path(|path| {
        let ruling = evaluator.judge(path, Kind::File).ruling(Access::Read);
        if ruling.verdict == Verdict::Deny && ruling.guard != Some(GuardKind::Credential) {
            match names.len() {
                ..MAX_NAMES => names.push(String::from_utf8_lossy(path).into_owned()),
                _ => more += 1,
            }
        }
    });
    let more = (more > 0).then(|| format!(" and {more} more"));
    (!names.is_empty()).then(|| {
        format!(
            "git tracks {}{}, which the rules deny: what is in git's history can still be read, and git \
             fails on such a file while it has uncommitted changes; untrack it with `git rm --cached`, and \
             replace any secret that it held",
            printable(&names.join(", ")),
            more.unwrap_or_default(),
        )
    })
}
