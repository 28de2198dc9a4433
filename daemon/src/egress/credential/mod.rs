//! Credentials: a reverse proxy on a loopback port of the session, which adds the real secret.

pub mod forward;
mod mask;
mod secret;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use realm_proto::Dirs;
use ring::digest::{SHA256, digest};

use self::secret::Vault;
use super::{Credential, Settings};

const PLACEHOLDER: &str = "realm-placeholder-not-a-secret";
/// From here up, the kernel gives no port to a program that asks for any.
const FIRST_PORT: u16 = 61000;

pub struct Route {
    credential: Credential,
    vault: Vault,
}

/// A route's port comes from its variable's name, so that a command's base URL outlasts restarts
/// of the daemon and edits of the policy. Of two entries for one variable, the later wins.
pub fn routes(settings: &Settings, dirs: &Arc<Dirs>, workspace: &Path) -> BTreeMap<u16, Arc<Route>> {
    let by_name: BTreeMap<_, _> =
        settings.credentials.iter().map(|entry| (&entry.base_url_variable, entry)).collect();
    let mut routes = BTreeMap::new();
    for (name, credential) in by_name {
        let hash = digest(&SHA256, name.as_bytes());
        let wanted =
            FIRST_PORT + u16::from_be_bytes([hash.as_ref()[0], hash.as_ref()[1]]) % (u16::MAX - FIRST_PORT);
        let is_free =
            |port: &u16| !routes.contains_key(port) && !settings.loopback_ports().any(|used| used == *port);
        if let Some(port) = (1..=wanted).rev().find(is_free) {
            let vault = Vault::new(credential.source.clone(), dirs.clone(), workspace);
            routes.insert(port, Arc::new(Route { credential: credential.clone(), vault }));
        }
    }
    routes
}

impl Route {
    pub fn variables(&self, port: u16) -> [(String, String); 2] {
        let Credential { base_url_variable, key_variable, path, .. } = &self.credential;
        [
            (base_url_variable.clone(), format!("http://127.0.0.1:{port}{path}")),
            (key_variable.clone(), PLACEHOLDER.into()),
        ]
    }
}
