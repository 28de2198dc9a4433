//! Locks on paths.

use realm_proto::api::{MaybeSessionParams, Method, PathParams, method};
use realm_proto::bytes::split_path;
use realm_proto::printable;

use crate::args::{Filter, Locking};
use crate::connection::Connection;
use crate::failure::Result;
use crate::output::Format;
use crate::table::{cell, table};
use crate::target;

pub fn lock(locking: &Locking, format: Format) -> Result<()> {
    format.report(&call::<method::LockAcquire>(locking)?, |lock| {
        format!("{} holds {}\n", printable(&lock.session_id), printable(&lock.path))
    })
}

pub fn unlock(locking: &Locking, format: Format) -> Result<()> {
    format.report(&call::<method::LockRelease>(locking)?, |_| String::new())
}

fn call<M: Method<Params = PathParams>>(locking: &Locking) -> Result<M::Result> {
    let mut daemon = Connection::open()?;
    let session_id = locking.target.exact(&mut daemon)?;
    let (path, path_base64) = split_path(&target::current_directory()?.join(&locking.path));
    daemon.call::<M>(&PathParams { session_id, path: Some(path), path_base64 })
}

pub fn list(filter: Filter, format: Format) -> Result<()> {
    let params = MaybeSessionParams { session_id: filter.session };
    format.report(&Connection::open()?.call::<method::LockList>(&params)?, |listed| {
        table(["SESSION", "PATH"], listed.locks.iter().map(|lock| [cell(&lock.session_id), cell(&lock.path)]))
    })
}
