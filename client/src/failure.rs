//! Why a command failed, always with a next step.

use std::fmt::{self, Display};

use realm_proto::Code;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The daemon refused.
    Refused(Code),
    /// The daemon and this program did not understand each other.
    Misunderstood,
    /// The daemon went before it had read the request.
    Unread,
    /// The daemon went, and may have carried out the request.
    Disconnected,
    /// Nobody reads our output any more.
    ClosedPipe,
    Local,
}

impl Failure {
    pub fn new(cause: impl Display, fix: &str) -> Self {
        Self { kind: Kind::Local, message: format!("{cause}; {fix}") }
    }

    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn is_closed_pipe(&self) -> bool {
        self.kind == Kind::ClosedPipe
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Refused(code) => write!(f, "{} [{code}]", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl From<realm_proto::Error> for Failure {
    fn from(error: realm_proto::Error) -> Self {
        Self::new(error.cause, &error.fix)
    }
}

pub trait Explain<T> {
    /// Reads "cannot ACTION: ERROR; FIX".
    fn or_cannot(self, action: impl Display, fix: &str) -> Result<T>;

    /// For calls that fail only when the process is out of descriptors or memory.
    fn or_exhausted(self, action: &str) -> Result<T>
    where
        Self: Sized,
    {
        self.or_cannot(action, "check the limits that `ulimit -a` shows")
    }
}

impl<T, E: Display> Explain<T> for Result<T, E> {
    fn or_cannot(self, action: impl Display, fix: &str) -> Result<T> {
        self.map_err(|error| Failure::new(format_args!("cannot {action}: {error}"), fix))
    }
}
