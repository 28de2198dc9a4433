//! One login for all workspaces.
//!
//! Each workspace has its own copy of an agent's files, so that it cannot plant settings in
//! another. Only the listed keys travel, from the copy that was saved last to the others.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use realm_proto::Dirs;
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use serde_json::{Value, json};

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
        for home in homes.iter().filter(|&home| only.is_none_or(|only| only == home)) {
            if let Err(error) = install(home, login, &values, saved) {
                tracing::warn!("cannot share the {profile} login with {}: {error}", home.display());
            }
        }
    }
}

/// Shares whatever login is saved in `home`, for ever.
pub async fn follow(dirs: &Dirs, profile: &str, logins: &[Login], home: &Path) {
    let mut shared = None;
    loop {
        let (dirs, profile, logins, home) =
            (dirs.clone(), profile.to_owned(), logins.to_vec(), home.to_owned());
        let round = tokio::task::spawn_blocking(move || {
            let mut survey = Survey::default();
            logins.iter().for_each(|login| survey.depend_on(&home, &login.file));
            // Agents save such files often, for other keys.
            let now = Some(logins.iter().map(|login| values_in(&home, login)).collect::<Vec<_>>());
            if shared.is_some() && now != shared {
                share(&dirs, &profile, &logins, None);
            }
            (survey, now)
        });
        let Ok((survey, now)) = round.await else { return std::future::pending().await };
        shared = now;
        watch::change_in(&survey).await;
    }
}

fn newest(homes: &[PathBuf], login: &Login) -> Option<(Vec<Value>, SystemTime)> {
    let saved_at = |home: &PathBuf| {
        let file = open(home, &login.file, OFlags::RDONLY).ok()?.metadata().ok()?;
        // A session can set the one time to the far future, and not the other.
        let changed =
            SystemTime::UNIX_EPOCH + std::time::Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        Some(file.modified().ok()?.min(changed))
    };
    let mut copies: Vec<_> = homes.iter().filter_map(|home| Some((saved_at(home)?, home))).collect();
    copies.sort_unstable();
    copies.into_iter().rev().find_map(|(saved, home)| Some((values_in(home, login)?, saved)))
}

/// One value for each of the login's keys, null where it is not set. `None` if none is.
fn values_in(home: &Path, login: &Login) -> Option<Vec<Value>> {
    let values = pick(&read(home, login).ok()?, login);
    values.iter().any(|value| !value.is_null()).then_some(values)
}

fn pick(document: &Value, login: &Login) -> Vec<Value> {
    login.keys.iter().map(|key| key.split('/').fold(document, |value, name| &value[name]).clone()).collect()
}

fn install(home: &Path, login: &Login, values: &[Value], saved: SystemTime) -> io::Result<()> {
    let mut document = match read(home, login) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => json!({}),
        other => other?,
    };
    if pick(&document, login) == values {
        return Ok(());
    }
    for (key, value) in login.keys.iter().zip(values) {
        set(&mut document, key, value);
    }
    let folder = make_folders(home, login.file.parent().unwrap_or(Path::new("")))?;
    let _ = rustix::fs::unlinkat(&folder, DRAFT, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut draft = File::from(rustix::fs::openat(&folder, DRAFT, flags, Mode::from(0o600))?);
    draft.write_all(render(&document, login).as_bytes())?;
    // A copy is no newer than its original.
    draft.set_modified(saved)?;
    Ok(rustix::fs::renameat(&folder, DRAFT, &folder, login.file.file_name().unwrap_or_default())?)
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

fn read(home: &Path, login: &Login) -> io::Result<Value> {
    let mut text = String::new();
    open(home, &login.file, OFlags::RDONLY)?.take(MAX_BYTES).read_to_string(&mut text)?;
    if !is_dotenv(login) {
        return Ok(serde_json::from_str(&text)?);
    }
    // A value that is more than a bare token could reach into the lines after it.
    let is_token = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/+=".contains(c));
    let entry = |line: &'_ str| {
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

/// Opens a path in a private home without following any link, or waiting on a FIFO.
fn open(home: &Path, relative: &Path, flags: OFlags) -> io::Result<File> {
    let home = rustix::fs::open(home, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let (flags, resolve) = (flags | OFlags::NONBLOCK | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    Ok(rustix::fs::openat2(home, Path::new(".").join(relative), flags, Mode::empty(), resolve)?.into())
}

fn make_folders(home: &Path, relative: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    relative.iter().try_fold(rustix::fs::open(home, flags, Mode::empty())?, |parent, name| {
        // If it is there, or cannot be made, opening it says all that matters.
        let _ = rustix::fs::mkdirat(&parent, name, Mode::RWXU);
        Ok(rustix::fs::openat(&parent, name, flags | OFlags::NOFOLLOW, Mode::empty())?)
    })
}
