//! Asks the evaluator about a location, and refuses or asks accordingly.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use realm_contract::{GuardKind, Judgement, Kind, Ruling};
use realm_proto::api::Subject;
use realm_proto::{Access, Denial, Layer, Verdict, bytes};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::ask::Asked;
use super::resolve::{Entry, Location};
use super::stat::Stat;
use super::walk::process_of;
use super::worker::Call;
use super::{Result, Stop, path};
use crate::git;
use crate::plan::Area;
use crate::wire::Question;

/// No tracked credential file is compared with git's index past this size.
const MAX_TRACKED_BYTES: u64 = 16 << 20;

/// An `ask` or a `deny`, and the path that drew it.
#[derive(Clone, Copy)]
pub struct Objection<'a> {
    pub ruling: Ruling<'a>,
    pub access: Access,
    pub path: &'a [u8],
}

impl Objection<'_> {
    pub fn is(&self, guard: GuardKind) -> bool {
        self.ruling.guard == Some(guard)
    }

    pub fn asks(&self) -> bool {
        self.ruling.verdict == Verdict::Ask
    }
}

impl<'a> Call<'a> {
    pub fn judge(&self, path: &[u8], kind: Kind) -> Option<Judgement<'a>> {
        Some(self.rules.compiled.evaluator.judge(&self.gate.places.in_contract(path)?, kind))
    }

    pub fn verdict(&self, path: &[u8], kind: Kind, access: Access) -> Verdict {
        self.judge(path, kind).map_or(Verdict::Allow, |judgement| judgement.ruling(access).verdict)
    }

    /// The strictest word on a location under all its spellings. `holds_no_secret` is asked only
    /// if the built-in credential rule would decide.
    pub fn objection<'l>(
        &self,
        location: &'l Location,
        kind: Kind,
        access: Access,
        holds_no_secret: impl FnOnce() -> bool,
    ) -> Option<Objection<'l>>
    where
        'a: 'l,
    {
        let strictest = |adjust: fn(Judgement<'a>) -> Judgement<'a>| {
            let paths = [&location.path].into_iter().chain(&location.spelled);
            let all = paths.filter_map(|path| {
                Some(Objection { ruling: adjust(self.judge(path, kind)?).ruling(access), access, path })
            });
            let objections = all.filter(|objection| objection.ruling.verdict != Verdict::Allow);
            objections
                .reduce(|one, other| if other.ruling.verdict > one.ruling.verdict { other } else { one })
        };
        let locked = (access == Access::Write).then(|| self.locked(&location.path, false)).flatten();
        locked.or_else(|| match strictest(|judgement| judgement) {
            Some(objection) if objection.is(GuardKind::Credential) && holds_no_secret() => {
                strictest(Judgement::without_secret)
            }
            objection => objection,
        })
    }

    pub fn locked<'l>(&self, path: &'l [u8], or_below: bool) -> Option<Objection<'l>>
    where
        'a: 'l,
    {
        let reason = Some(self.rules.locks.on(path, or_below)?);
        let ruling = Ruling { verdict: Verdict::Deny, layer: Layer::Lock, rule: None, reason, guard: None };
        Some(Objection { ruling, access: Access::Write, path })
    }

    /// Goes on only if there is no objection, or a person has lifted it for this very object.
    pub fn enforce(
        &self,
        objection: Option<Objection<'_>>,
        action: &str,
        object: Option<&Stat>,
    ) -> Result<()> {
        objection.map_or(Ok(()), |objection| self.enforce_for(objection, action, object, None))
    }

    /// An answer then holds for `content` alone.
    pub fn enforce_for(
        &self,
        objection: Objection<'_>,
        action: &str,
        object: Option<&Stat>,
        content: Option<&[u8]>,
    ) -> Result<()> {
        let question = self.question(objection, action);
        if !objection.asks() {
            let fix = objection.is(GuardKind::Credential).then(|| credential_fix(&question.subject));
            self.report(question, Verdict::Deny, fix);
            return Err(Errno::ACCESS.into());
        }
        let asked =
            Asked { question, object: object.map(|stat| stat.identity), content: content.map(Vec::from) };
        if self.approved.iter().any(|approved| approved.covers(&asked)) {
            Ok(())
        } else {
            Err(Stop::Ask(asked.into()))
        }
    }

    fn question(&self, Objection { ruling, access, path }: Objection<'_>, action: &str) -> Question {
        let (path, path_base64) = bytes::split(self.gate.places.shown(path));
        Question {
            process: self.caller.process(),
            program: self.caller.program(),
            action: action.into(),
            subject: Subject { access, path: Some(path), path_base64, host: None, port: None },
            layer: ruling.layer,
            rule: ruling.rule.map(Into::into),
            reason: ruling.reason.map(Into::into),
        }
    }

    pub fn report(&self, question: Question, verdict: Verdict, fix: Option<String>) {
        let Question { process: process_id, program, subject, layer, rule, reason, action: _ } = question;
        let Subject { access, path, path_base64, host, port } = subject;
        let denial = Denial {
            process_id,
            program,
            access,
            path,
            path_base64,
            host,
            port,
            verdict,
            layer,
            rule,
            reason,
            fix,
            count: 1,
        };
        self.gate.uplink.deny(denial);
    }

    /// Reports a refusal that comes from the sandbox's shape, and from no rule.
    pub fn report_shape(&self, path: &[u8], access: Access, reason: &str, fix: Option<String>) {
        let ruling = Ruling {
            verdict: Verdict::Deny,
            layer: Layer::Sandbox,
            rule: None,
            reason: Some(reason),
            guard: None,
        };
        self.report(self.question(Objection { ruling, access, path }, ""), Verdict::Deny, fix);
    }

    /// Passes on the result of a write, and tells the user if a read-only mount refused it.
    pub fn wrote<T>(&self, location: &Location, result: rustix::io::Result<T>) -> Result<T> {
        // Python tries to cache every module that it loads, and does as well without.
        let is_noise = || path::segments(&location.path).any(|name| name == b"__pycache__");
        if matches!(result, Err(Errno::ROFS)) && !is_noise() {
            // A line to paste could make a folder writable whose programs the host runs.
            let fix = Some("install programs on the host; for a folder of data, add a `mounts` entry with `access: write` to the policy".into());
            self.report_shape(
                &location.path,
                Access::Write,
                "It is outside the workspace, and read-only.",
                fix,
            );
        }
        Ok(result?)
    }

    /// Root owns the host's private files, and would need no capability to read them.
    pub fn check_root_may_read(&self, location: &Location, stat: &Stat) -> Result<()> {
        let is_hosts = location.area == Area::System
            || (location.area == Area::Proc && process_of(&location.path).is_none());
        if !(self.gate.run_by_root && is_hosts) {
            return Ok(());
        }
        let mut folders =
            memchr::memchr_iter(b'/', &location.path).skip(1).map(|slash| &location.path[..slash]);
        let is_open =
            |folder| Stat::at(&self.gate.root, folder).is_ok_and(|folder| folder.permissions & 0o001 != 0);
        if stat.permissions & 0o004 != 0 && folders.all(is_open) {
            return Ok(());
        }
        self.report_shape(
            &location.path,
            Access::Read,
            "Run by root, a session reads only what every user can.",
            None,
        );
        Err(Errno::ACCESS.into())
    }

    /// Whether the file's bytes are those in the index of the repository around it.
    pub fn is_as_tracked(&self, location: &Location, held: BorrowedFd<'_>) -> bool {
        let look = || {
            let in_workspace = |folder: &&[u8]| path::below(&self.gate.places.workspace, folder).is_some();
            let folders = memchr::memrchr_iter(b'/', &location.path).map(|slash| &location.path[..slash]);
            let git_dir = |folder| Some((folder, git::dir_of(Path::new(OsStr::from_bytes(folder)))?));
            let (top, git_dir) = folders.take_while(in_workspace).find_map(git_dir)?;
            let content = self.content_of(held, MAX_TRACKED_BYTES)?;
            Some(self.gate.tracked.holds(&git_dir, path::below(top, &location.path)?, &content))
        };
        look().unwrap_or(false)
    }

    pub fn entry_is_as_tracked(&self, entry: &Entry<'_>) -> bool {
        entry.hold().is_ok_and(|held| self.is_as_tracked(&entry.location, held.as_fd()))
    }

    /// A regular file's bytes, or a link's text.
    pub fn content_of(&self, held: BorrowedFd<'_>, limit: u64) -> Option<Vec<u8>> {
        match Stat::of(held).ok()? {
            stat if stat.is_symlink() => Some(rustix::fs::readlinkat(held, "", []).ok()?.into_bytes()),
            stat if stat.is_file() => {
                git::read_file(&File::from(self.gate.host.own.reopen(held, OFlags::NONBLOCK).ok()?), limit)
            }
            _ => None,
        }
    }
}

fn credential_fix(Subject { access, path, .. }: &Subject) -> String {
    let name = path.as_deref().unwrap_or_default();
    let [path, example] = [name, &format!("{name}.example")].map(|name| serde_json::json!(name));
    let allow = format!("`credentialAllow: [{path}]`");
    match access {
        Access::Read => format!(
            "add `standIns: {{ {path}: {example} }}` to the policy or, if it holds no secret, {allow}"
        ),
        _ => format!("if it holds no secret, add {allow} to the policy"),
    }
}
