//! How the judge says no, or not yet.

use realm_contract::{Builtin, Ruling};
use realm_proto::{Access, Layer, Verdict};
use rustix::io::Errno;

use crate::stat::Identity;

/// A verdict on one path, and the rule behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub verdict: Verdict,
    pub access: Access,
    /// Absolute.
    pub path: Vec<u8>,
    pub layer: Layer,
    /// None where a default decided.
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub builtin: Option<Builtin>,
}

impl Objection {
    pub(crate) fn of(ruling: Ruling<'_>, access: Access, path: &[u8]) -> Self {
        let Ruling { verdict, layer, rule, reason, builtin } = ruling;
        let (rule, reason) = (rule.map(Into::into), reason.map(Into::into));
        Self { verdict, access, path: path.into(), layer, rule, reason, builtin }
    }

    /// An objection to a write, which comes from no glob.
    pub fn to_writing(path: &[u8], verdict: Verdict, layer: Layer, reason: impl Into<String>) -> Self {
        let (access, path, reason) = (Access::Write, path.into(), Some(reason.into()));
        Self { verdict, access, path, layer, rule: None, reason, builtin: None }
    }

    pub fn asks(&self) -> bool {
        self.verdict == Verdict::Ask
    }

    pub fn is_about_a_credential(&self) -> bool {
        self.builtin == Some(Builtin::Credential)
    }

    /// `self` on a tie.
    pub(crate) fn stricter(self, other: Self) -> Self {
        if other.verdict > self.verdict { other } else { self }
    }
}

/// An objection, with all that a person is shown. Their answer covers this and nothing else.
#[derive(Clone, Debug)]
pub struct Case {
    pub objection: Objection,
    /// Completes "the program wants to …".
    pub action: String,
    /// None for a name that does not exist.
    pub object: Option<Identity>,
    /// For a guarded file.
    pub shown: Option<Shown>,
    /// Set if the answer is whether the session may connect to this host and port.
    pub address: Option<(String, u16)>,
}

#[derive(Clone, Debug)]
pub struct Shown {
    /// Of exactly what would be allowed.
    pub sha256: String,
    /// May hold secrets, so it is for the user's eyes and not for a log.
    pub change: String,
}

impl Case {
    pub fn new(objection: Objection, action: impl Into<String>, object: Option<Identity>) -> Self {
        Self { objection, action: action.into(), object, shown: None, address: None }
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        fn key(case: &Case) -> impl PartialEq {
            let Objection { access, path, rule, .. } = &case.objection;
            (access, path, rule, case.object, case.shown.as_ref().map(|shown| &shown.sha256), &case.address)
        }
        key(self) == key(other)
    }
}

/// Why an operation goes no further.
#[derive(Debug)]
pub enum Stop {
    /// As the kernel would have failed it. Nothing is reported.
    Fail(Errno),
    /// A denial is reported. After a yes to an `ask`, the operation is judged afresh.
    Object(Box<Case>),
}

impl Stop {
    pub fn into_case(self) -> Option<Case> {
        if let Self::Object(case) = self { Some(*case) } else { None }
    }
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Fail(errno)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Fail(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

pub type Result<T, E = Stop> = std::result::Result<T, E>;
