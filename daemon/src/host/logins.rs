//! One login for all workspaces.
//!
//! Each workspace has its own copy of an agent's files, so that it cannot plant settings in
//! another. Only the listed keys travel, from the copy that was saved last to the others.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use realm_proto::Dirs;
use rustix::fs::AtFlags;
use serde_json::{Value, json};

use super::home_files::{create, open, parent_of};
use super::survey::Survey;
use super::{home, watch};
use crate::policy::Login;

const MAX_BYTES: u64 = 8 << 20;
const DRAFT: &str = ".realm-login";

/// Brings the newest login to one private home, or else to all that have used the profile.
pub fn share(dirs: &Dirs, profile: &str, logins: &[Login], only: Option<&Path>) {
    let homes = home::homes_of_profile(dirs, profile);
    for login in logins {
        let Some((values, saved)) = newest(&homes, login) else { continue };
        install_in(homes.iter().filter(|&home| only.is_none_or(|only| only == home)), login, &values, saved);
    }
}

/// Passes on each login and logout in `home`, for ever.
pub async fn follow(dirs: &Dirs, profile: &str, logins: &[Login], home: &Path) {
    let mut follower = Follower {
        dirs: dirs.clone(),
        profile: profile.into(),
        home: home.into(),
        logins: logins.iter().map(|login| (login.clone(), None)).collect(),
    };
    loop {
        let round = tokio::task::spawn_blocking(move || (follower.pass_on(), follower));
        let Ok((survey, next)) = round.await else { return std::future::pending().await };
        follower = next;
        watch::change_in(&survey).await;
    }
}

struct Follower {
    dirs: Dirs,
    profile: String,
    home: PathBuf,
    /// Each with its values when last seen. Agents save such files often, for other keys.
    logins: Vec<(Login, Option<Vec<Value>>)>,
}

impl Follower {
    /// Returns what to watch for the next change.
    fn pass_on(&mut self) -> Survey {
        let mut survey = Survey::default();
        for (login, seen) in &mut self.logins {
            survey.depend_on(&self.home, &login.file);
            // A file that is half written is no logout.
            let Ok(document) = read(&self.home, login) else { continue };
            match (std::mem::replace(seen, pick(&document, login)), &*seen) {
                (before, now) if before == *now => {}
                (Some(ended), None) => log_out(&self.dirs, &self.profile, login, &ended),
                _ => share(&self.dirs, &self.profile, std::slice::from_ref(login), None),
            }
        }
        survey
    }
}

/// Leaves any other login alone: it may be the one that follows this.
fn log_out(dirs: &Dirs, profile: &str, login: &Login, ended: &[Value]) {
    let homes = home::homes_of_profile(dirs, profile);
    let holding = homes.iter().filter(|home| values_in(home, login).as_deref() == Some(ended));
    install_in(holding, login, &vec![Value::Null; ended.len()], SystemTime::now());
}

fn install_in<'a>(
    homes: impl Iterator<Item = &'a PathBuf>,
    login: &Login,
    values: &[Value],
    saved: SystemTime,
) {
    for home in homes {
        if let Err(error) = install(home, login, values, saved) {
            tracing::warn!("cannot update the login in {}: {error}", home.join(&*login.file).display());
        }
    }
}

fn newest(homes: &[PathBuf], login: &Login) -> Option<(Vec<Value>, SystemTime)> {
    let saved_at = |home: &PathBuf| {
        let file = open(home, &login.file).ok()?.metadata().ok()?;
        // A session can set the one time to the far future, and not the other.
        let changed =
            SystemTime::UNIX_EPOCH + std::time::Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        Some(file.modified().ok()?.min(changed))
    };
    let mut copies: Vec<_> = homes.iter().filter_map(|home| Some((saved_at(home)?, home))).collect();
    copies.sort_unstable();
    copies.into_iter().rev().find_map(|(saved, home)| Some((values_in(home, login)?, saved)))
}

fn values_in(home: &Path, login: &Login) -> Option<Vec<Value>> {
    pick(&read(home, login).ok()?, login)
}

/// One value for each of the login's keys, null where it is not set. `None` if none is.
fn pick(document: &Value, login: &Login) -> Option<Vec<Value>> {
    let at = |key: &String| key.split('/').fold(document, |value, name| &value[name]).clone();
    Some(login.keys.iter().map(at).collect::<Vec<_>>()).filter(|values| !values.iter().all(Value::is_null))
}

fn install(home: &Path, login: &Login, values: &[Value], saved: SystemTime) -> io::Result<()> {
    let mut document = read(home, login)?;
    if pick(&document, login).as_deref() == Some(values) {
        return Ok(());
    }
    for (key, value) in login.keys.iter().zip(values) {
        set(&mut document, key, value);
    }
    let (folder, name) = parent_of(home, &login.file)?;
    if document == json!({}) {
        return Ok(rustix::fs::unlinkat(&folder, name, AtFlags::empty())?);
    }
    let _ = rustix::fs::unlinkat(&folder, DRAFT, AtFlags::empty());
    let draft = create(&folder, DRAFT.as_ref(), &render(&document, login))?;
    // A copy is no newer than its original.
    draft.set_modified(saved)?;
    Ok(rustix::fs::renameat(&folder, DRAFT, &folder, name)?)
}

fn set(document: &mut Value, key: &str, value: &Value) {
    let Some(object) = document.as_object_mut() else { return };
    match key.split_once('/') {
        Some((outer, inner)) => set(object.entry(outer).or_insert(json!({})), inner, value),
        None if value.is_null() => drop(object.remove(key)),
        None => drop(object.insert(key.into(), value.clone())),
    }
}

fn is_dotenv(login: &Login) -> bool {
    login.file.as_os_str().as_encoded_bytes().ends_with(b".env")
}

/// A file that is not there is an empty one.
fn read(home: &Path, login: &Login) -> io::Result<Value> {
    let mut text = String::new();
    match open(home, &login.file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(json!({})),
        file => file?.take(MAX_BYTES).read_to_string(&mut text)?,
    };
    if !is_dotenv(login) {
        return Ok(serde_json::from_str(&text)?);
    }
    // A value that is more than a bare token could reach into the lines after it.
    let is_token = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/+=".contains(c));
    let entry = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let value = value.trim_matches('"');
        is_token(value).then(|| (name.to_owned(), value.to_owned()))
    };
    let entries: Option<Value> = text.lines().filter(|line| !line.trim().is_empty()).map(entry).collect();
    entries.ok_or_else(|| io::Error::other("it holds more than `NAME=token` lines"))
}

fn render(document: &Value, login: &Login) -> String {
    match document.as_object().filter(|_| is_dotenv(login)) {
        Some(entries) => entries.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
        None => format!("{document:#}\n"),
    }
}
