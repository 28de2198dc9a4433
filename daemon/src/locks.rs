//! Which session has locked which real path. A locked folder covers what is below it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use realm_proto::{Code, Error};
use tokio::sync::watch;

/// Each change is sent to the keepers whole, so one session's share is bounded.
const MAX_LOCKS: usize = 10_000;

/// The holder of each path.
pub type Table = Arc<BTreeMap<PathBuf, String>>;

#[derive(Default)]
pub struct Locks(watch::Sender<Table>);

impl Locks {
    pub fn table(&self) -> Table {
        self.0.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Table> {
        self.0.subscribe()
    }

    /// Returns whether the lock is new.
    pub fn acquire(&self, path: &Path, session_id: &str) -> Result<bool, Error> {
        {
            let table = self.0.borrow();
            let from_path = table.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            let mut below = from_path.take_while(|(locked, _)| locked.starts_with(path));
            let foreign = covering(&table, path, session_id);
            if let Some(lock) = foreign.or_else(|| below.find(|(_, holder)| *holder != session_id)) {
                return Err(conflict(lock));
            }
            if table.contains_key(path) {
                return Ok(false);
            }
            if table.values().filter(|holder| *holder == session_id).count() >= MAX_LOCKS {
                let cause = format!("session {session_id} holds {MAX_LOCKS} locks");
                return Err(Error::new(Code::LimitExceeded, cause, "release some, or lock a folder"));
            }
        }
        self.0.send_modify(|table| _ = Arc::make_mut(table).insert(path.into(), session_id.into()));
        Ok(true)
    }

    /// Returns whether there was a lock.
    pub fn release(&self, path: &Path, session_id: &str) -> Result<bool, Error> {
        if let Some(lock) = self.0.borrow().get_key_value(path).filter(|(_, holder)| *holder != session_id) {
            return Err(conflict(lock));
        }
        Ok(self.0.send_if_modified(|table| Arc::make_mut(table).remove(path).is_some()))
    }

    pub fn release_all(&self, session_id: &str) -> Vec<PathBuf> {
        let mut released = Vec::new();
        self.0.send_if_modified(|table| {
            let held = Arc::make_mut(table).extract_if(.., |_, holder| holder == session_id);
            released.extend(held.map(|(path, _)| path));
            !released.is_empty()
        });
        released
    }
}

/// Another session's lock on the path or on a folder above it.
pub fn covering<'a>(table: &'a Table, path: &Path, session_id: &str) -> Option<(&'a PathBuf, &'a String)> {
    path.ancestors().filter_map(|path| table.get_key_value(path)).find(|(_, holder)| *holder != session_id)
}

fn conflict((path, holder): (&PathBuf, &String)) -> Error {
    Error::new(
        Code::LockConflict,
        format!("{path:?} is locked by session {holder}"),
        format!("wait for it, or release the lock with `realmctl unlock -s {holder} PATH`"),
    )
}
