//! Look-ups by the host's resolver, bounded for each session.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

/// Each takes a thread, which cannot be cancelled. Further ones wait their turn.
const MAX_LOOKUPS: usize = 8;
const MAX_REMEMBERED: usize = 256;
/// Saves a burst of connections from making a look-up each.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

pub struct Resolver {
    turns: Arc<Semaphore>,
    recent: Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

impl Resolver {
    pub fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(MAX_LOOKUPS)), recent: Mutex::default() }
    }

    pub async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Some(addresses) = self.recall(name) {
            return Ok(addresses);
        }
        let turn = self.turns.clone().acquire_owned().await.map_err(io::Error::other)?;
        if let Some(addresses) = self.recall(name) {
            return Ok(addresses);
        }
        let query = (name.to_owned(), 0);
        let found = tokio::task::spawn_blocking(move || (query.to_socket_addrs(), turn)).await?.0?;
        let addresses: Vec<IpAddr> = found.map(|address| address.ip().to_canonical()).collect();
        let mut recent = self.recent.lock().unwrap();
        if recent.len() >= MAX_REMEMBERED {
            recent.clear();
        }
        recent.insert(name.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }

    fn recall(&self, name: &str) -> Option<Vec<IpAddr>> {
        let recent = self.recent.lock().unwrap();
        let (at, addresses) = recent.get(name)?;
        (at.elapsed() < REMEMBERED_FOR).then(|| addresses.clone())
    }
}
