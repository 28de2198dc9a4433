//! The `file` and `lock` methods.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use realm_proto::api::{self, Empty, Happened, PathParams, Subject, method};
use realm_proto::bytes::split_path;
use realm_proto::{Denial, Error, Verdict};
use realm_sandbox::wire::Question;

use super::{Daemon, Table};
use crate::approvals::Refusal;
use crate::lifecycle::{Session, check_id};
use crate::server::Call;
use crate::{blocking, files, locks};

pub(super) fn add_methods(table: &mut Table) {
    table.add(method::FileRead, |it, params, call| async move {
        it.access(&params.session_id.clone(), &call, move |access| files::read(access, &params)).await
    });
    table.add(method::FileList, |it, params, call| async move {
        it.access(&params.session_id.clone(), &call, move |access| files::list(access, &params)).await
    });
    table.add(method::FileWrite, Daemon::write_file);
    table.add(method::LockAcquire, |it, params, _| it.acquire(params));
    table.add(method::LockRelease, |it, params, _| it.release(params));
    table.add(method::LockList, |it, params, _| async move {
        params.session_id.as_deref().map(check_id).transpose()?;
        let table = it.locks.table();
        let wanted =
            table.iter().filter(|(_, holder)| params.session_id.as_ref().is_none_or(|id| id == *holder));
        Ok::<_, Error>(api::Locks { locks: wanted.map(|(path, holder)| lock(path, holder)).collect() })
    });
}

impl Daemon {
    /// Runs a file operation under the session's rules, and again after each approval that it needs.
    async fn access<T: Send + 'static>(
        &self,
        session_id: &str,
        call: &Call,
        operation: impl Fn(files::Access<'_>) -> Result<T, files::Refusal> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let (sandbox, operation) = (self.lifecycle.live(session_id).await?, Arc::new(operation));
        let _work = sandbox.session.activity.work();
        let mut approved: Vec<Subject> = Vec::new();
        loop {
            let rules = sandbox.settled_rules().await?;
            sandbox.session.accepts_work()?;
            let (session, locks) = (sandbox.session.clone(), self.locks.clone());
            let (operation, subjects) = (operation.clone(), approved.clone());
            let outcome = blocking(move || {
                let lock_holder =
                    &|path: &Path| Some(locks::covering(&locks.table(), path, &session.id)?.1.clone());
                operation(files::Access {
                    workspace: &session.workspace,
                    rules: &rules,
                    lock_holder,
                    approved: &subjects,
                })
            });
            let (denial, error) = match outcome.await {
                Ok(done) => return Ok(done),
                Err(files::Refusal::Error(error)) => return Err(error),
                Err(files::Refusal::Denied(denial, error)) => (*denial, error),
                Err(files::Refusal::Ask(question, error)) => {
                    match call.client.while_here(sandbox.ask(&question)).await? {
                        Ok(()) => {
                            approved.push(question.subject);
                            continue;
                        }
                        Err(refusal) => (
                            unapproved(*question, refusal),
                            Error { cause: format!("{} ({refusal})", error.cause), ..error },
                        ),
                    }
                }
            };
            sandbox.session.note(Happened::Denial(denial));
            return Err(error);
        }
    }

    async fn write_file(
        self: Arc<Self>,
        params: api::FileWriteParams,
        call: Arc<Call>,
    ) -> Result<api::FileWritten, Error> {
        let session = self.lifecycle.session(&params.session_id)?;
        let path =
            realm_proto::bytes::join_path("path", params.path.as_deref(), params.path_base64.as_deref())?;
        let written = self.access(&session.id, &call, move |access| files::write(access, &params)).await?;
        session.note(Happened::FileWritten { path: text(&path), sha256: written.sha256.clone() });
        Ok(written)
    }

    async fn acquire(self: Arc<Self>, params: PathParams) -> Result<api::Lock, Error> {
        let (session, path) = self.lockable(params).await?;
        if self.locks.acquire(&path, &session.id)? {
            session.note(Happened::Lock { path: text(&path) });
        }
        self.spread_locks(&path, &session).await?;
        Ok(lock(&path, &session.id))
    }

    async fn release(self: Arc<Self>, params: PathParams) -> Result<Empty, Error> {
        let (session, path) = self.lockable(params).await?;
        if self.locks.release(&path, &session.id)? {
            session.note(Happened::Unlock { path: text(&path) });
            self.spread_locks(&path, &session).await?;
        }
        Ok(Empty {})
    }

    async fn lockable(&self, params: PathParams) -> Result<(Arc<Session>, PathBuf), Error> {
        let session = self.lifecycle.session(&params.session_id)?;
        let workspace = session.workspace.clone();
        let path = blocking(move || files::real_path(&workspace, &params)).await?;
        // A lock for a session that was destroyed meanwhile would never be released.
        Ok((self.lifecycle.session(&session.id)?, path))
    }

    /// Waits until the keepers that the path concerns have the locks as they are now.
    async fn spread_locks(self: &Arc<Self>, path: &Path, holder: &Session) -> Result<(), Error> {
        let others = self.lifecycle.sessions().into_iter().filter(|other| other.id != holder.id);
        let concerned = others
            .filter_map(|other| self.lifecycle.sandbox(&other.id))
            .filter(|one| one.can_write_near(path));
        let ids: Vec<_> =
            concerned.inspect(|one| one.push_lock(path)).map(|one| one.session.id.clone()).collect();
        self.catch_up_all(&ids, |_| true).await
    }
}

fn lock(path: &Path, holder: &str) -> api::Lock {
    let (path, path_base64) = split_path(path);
    api::Lock { path, path_base64, session_id: holder.into() }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn unapproved(question: Question, refusal: Refusal) -> Denial {
    let Subject { access, path, path_base64, host, port } = question.subject;
    Denial {
        process_id: question.process,
        program: question.program,
        access,
        path,
        path_base64,
        host,
        port,
        verdict: Verdict::Ask,
        layer: question.layer,
        rule: question.rule,
        reason: question.reason.or_else(|| Some(refusal.to_string())),
        fix: refusal.fix().map(Into::into),
        count: 1,
    }
}
