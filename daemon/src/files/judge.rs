//! The evaluator's verdicts and the locks, as refusals of a request.

use std::cell::LazyCell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use realm_contract::{GuardKind, Kind, Ruling};
use realm_proto::api::Subject;
use realm_proto::{Access as Axis, Code, Denial, Error, Layer, Verdict, bytes, printable};
use realm_sandbox::git;
use realm_sandbox::wire::Question;

use super::{Access, Place, Refusal};

use crate::host::shown;

/// Judges a file by its real name and as it is spelled. `has_no_secret` lets the credential rule step aside.
pub fn permit(
    access: Access<'_>,
    place: &Place<'_>,
    axis: Axis,
    has_no_secret: impl FnOnce() -> bool,
) -> Result<(), Refusal> {
    let has_no_secret = LazyCell::new(has_no_secret);
    let rulings = [&place.real].into_iter().chain(&place.spelled).map(|name| {
        let judgement = access.rules.evaluator().judge(name.as_os_str().as_bytes(), Kind::File);
        let (ruling, aside) = (judgement.ruling(axis), judgement.without_secret().ruling(axis));
        if ruling != aside && *has_no_secret { aside } else { ruling }
    });
    enforce(access, &place.real, axis, rulings.reduce(Ruling::stricter).expect("there is a real name"))
}

pub fn permit_new_folder(access: Access<'_>, name: &Path) -> Result<(), Refusal> {
    let judgement = access.rules.evaluator().judge(name.as_os_str().as_bytes(), Kind::Directory);
    enforce(access, name, Axis::Write, judgement.ruling(Axis::Write))
}

pub fn is_in_index(access: Access<'_>, place: &Place<'_>, content: &Result<Vec<u8>, Error>) -> bool {
    git::dir_of(access.workspace).zip(content.as_ref().ok()).is_some_and(|(git_dir, content)| {
        git::Tracked::default().holds(&git_dir, place.real.as_os_str().as_bytes(), content)
    })
}

pub fn require_unlocked(access: Access<'_>, place: &Place<'_>) -> Result<(), Refusal> {
    let Some(holder) = (access.lock_holder)(&place.on_host()) else { return Ok(()) };
    let reason = format!("Session {holder} holds a lock on it.");
    let ruling =
        Ruling { verdict: Verdict::Deny, layer: Layer::Lock, rule: None, reason: Some(&reason), guard: None };
    let fix = "wait until that session releases it";
    let error = Error::new(Code::LockConflict, format!("{place} is locked by session {holder}"), fix);
    Err(Refusal::Denied(denial(&place.real, Axis::Write, ruling, fix), error))
}

fn enforce(access: Access<'_>, name: &Path, axis: Axis, ruling: Ruling<'_>) -> Result<(), Refusal> {
    let (path, path_base64) = bytes::split_path(name);
    let subject = Subject { access: axis, path: Some(path), path_base64, host: None, port: None };
    let (code, fix) = match (ruling.verdict, ruling.guard) {
        (Verdict::Allow, _) => return Ok(()),
        (Verdict::Ask, _) if access.approved.contains(&subject) => return Ok(()),
        (Verdict::Ask, _) => (Code::PolicyDenied, "have it approved, as with `realmctl approvals --follow`"),
        (_, Some(GuardKind::Credential)) => {
            (Code::CredentialPathDenied, "list it in the policy's `credentialAllow`")
        }
        (_, Some(_)) => (Code::PolicyDenied, "edit it outside Realm"),
        (_, None) => (Code::PolicyDenied, "change that rule to allow it"),
    };
    let rule = ruling.rule.map_or("default".into(), |rule| format!("rule `{rule}`"));
    let reason = ruling.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let cause =
        format!("the {} {rule} says {axis}: {} for `{}`{reason}", ruling.layer, ruling.verdict, shown(name));
    let (error, denial) = (Error::new(code, printable(&cause), fix), denial(name, axis, ruling, fix));
    if ruling.verdict == Verdict::Deny {
        return Err(Refusal::Denied(denial, error));
    }
    let Denial { program, layer, rule, reason, .. } = *denial;
    let question =
        Question { process: None, program, action: axis.to_string(), subject, layer, rule, reason };
    Err(Refusal::Ask(question.into(), error))
}

fn denial(name: &Path, axis: Axis, ruling: Ruling<'_>, fix: &str) -> Box<Denial> {
    let (path, path_base64) = bytes::split_path(name);
    Box::new(Denial {
        process_id: None,
        program: "file API".into(),
        access: axis,
        path: Some(path),
        path_base64,
        host: None,
        port: None,
        verdict: ruling.verdict,
        layer: ruling.layer,
        rule: ruling.rule.map(Into::into),
        reason: ruling.reason.map(Into::into),
        fix: Some(fix.into()),
        count: 1,
    })
}
