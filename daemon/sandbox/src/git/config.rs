//! Which changes to git's config could make the host's git run something.

use std::collections::HashSet;

use gix_config::parse::{EventRef, Events};
use gix_config::value::normalize;

/// Each entry repeats its header, so a small file could otherwise fill the memory.
const MAX_ENTRIES_BYTES: usize = 32 << 20;

/// One value. The section and the name are lower-case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
    pub value: Vec<u8>,
}

/// For each section, the names that run nothing and lead nowhere. `*` is all of them.
const HARMLESS: &[(&str, &str)] = &[
    ("advice", "*"),
    (
        "branch",
        "autosetupmerge autosetuprebase description gh-merge-base merge rebase sort vscode-merge-base",
    ),
    ("color", "*"),
    ("commit", "cleanup gpgsign verbose"),
    ("core", "abbrev autocrlf bare commentchar eol filemode ignorecase logallrefupdates longpaths"),
    ("core", "precomposeunicode quotepath repositoryformatversion safecrlf sharedrepository sparsecheckout"),
    ("core", "sparsecheckoutcone symlinks untrackedcache whitespace"),
    ("diff", "algorithm colormoved renames"),
    ("extensions", "objectformat refstorage relativeworktrees worktreeconfig"),
    ("fetch", "prune prunetags"),
    ("gc", "auto autodetach"),
    ("gpg", "format"),
    ("index", "*"),
    ("init", "defaultbranch"),
    ("lfs", "access locksverify repositoryformatversion"),
    ("maintenance", "auto"),
    ("merge", "conflictstyle ff"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote default followtags"),
    ("rebase", "autosquash autostash updaterefs"),
    ("receive", "denynonfastforwards"),
    ("remote", "fetch gh-resolved mirror partialclonefilter promisor prune push tagopt"),
    ("rerere", "*"),
    ("status", "*"),
    ("submodule", "active branch ignore shallow"),
    ("tag", "gpgsign sort"),
    ("user", "email name signingkey useconfigonly"),
];

/// Names whose value is a URL, or may be one.
const URLS: &[(&str, &str)] =
    &[("branch", "remote pushremote"), ("remote", "url pushurl pushdefault"), ("submodule", "url")];

/// `None` if it does not parse, or is too large. Includes are not followed.
pub fn config_entries(bytes: &[u8]) -> Option<Vec<Entry>> {
    let (mut entries, mut raw) = (Vec::new(), Vec::new());
    let (mut section, mut subsection, mut name) = (String::new(), None, String::new());
    let (mut is_assigned, mut room) = (false, MAX_ENTRIES_BYTES);
    for event in Events::from_bytes(bytes, None).ok()?.iter() {
        match event {
            EventRef::SectionHeader { name, subsection_name, .. } => {
                (section, subsection) = (name.to_string().to_ascii_lowercase(), subsection_name);
            }
            EventRef::SectionValueName(text) => {
                (name, is_assigned) = (text.to_string().to_ascii_lowercase(), false)
            }
            EventRef::KeyValueSeparator => is_assigned = true,
            EventRef::ValueNotDone(part) => raw.extend_from_slice(part),
            EventRef::Value(rest) | EventRef::ValueDone(rest) => {
                raw.extend_from_slice(rest);
                // To git, a name with no `=` is true.
                let value =
                    if is_assigned || !raw.is_empty() { normalize(&raw[..]).to_vec() } else { "true".into() };
                let (section, subsection) = (section.clone(), subsection.map(|name| name.to_vec()));
                let header = section.len() + subsection.as_ref().map_or(0, Vec::len);
                room = room.checked_sub(size_of::<Entry>() + header)?;
                entries.push(Entry { section, subsection, name: name.clone(), value });
                raw.clear();
            }
            EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
    }
    Some(entries)
}

/// What `new` sets that `old` did not, outside the harmless list. `is_safe_worktree` judges a
/// `core.worktree`, which every submodule has.
pub fn risky_keys(old: &[u8], new: &[u8], is_safe_worktree: impl Fn(&[u8]) -> bool) -> Vec<String> {
    // git and this parser could disagree about an odd line, and one of them hide a key in it.
    let old_lines: HashSet<&[u8]> = old.split(|&byte| byte == b'\n').collect();
    let is_odd = |line: &[u8]| line.ends_with(b"\\") || line.iter().any(|&byte| byte < b' ' && byte != b'\t');
    let entries = match config_entries(new) {
        Some(entries)
            if !new.split(|&byte| byte == b'\n').any(|line| is_odd(line) && !old_lines.contains(line)) =>
        {
            entries
        }
        _ => return vec!["text that is not plain config".into()],
    };
    let known: HashSet<Entry> = config_entries(old).unwrap_or_default().into_iter().collect();
    let is_safe = |entry: &Entry| match (&*entry.section, &*entry.name) {
        ("core", "worktree") => is_safe_worktree(&entry.value),
        ("submodule", "update") => !entry.value.starts_with(b"!"),
        _ => entry.is_in(HARMLESS) || (entry.is_in(URLS) && is_plain_url(&entry.value)),
    };
    entries.iter().filter(|entry| !known.contains(entry) && !is_safe(entry)).map(Entry::describe).collect()
}

/// git runs a helper program for `NAME::…` and for a scheme that it does not know.
fn is_plain_url(url: &[u8]) -> bool {
    let scheme_end = url.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte));
    let (scheme, rest) = url.split_at(scheme_end.unwrap_or(url.len()));
    let known = [&b"https"[..], b"http", b"ssh", b"git", b"file"].contains(&scheme);
    !url.starts_with(b"-") && !rest.starts_with(b"::") && (known || !rest.starts_with(b"://"))
}

impl Entry {
    fn is_in(&self, table: &[(&str, &str)]) -> bool {
        let lists = table.iter().filter(|(section, _)| *section == self.section);
        lists.flat_map(|(_, names)| names.split(' ')).any(|name| name == "*" || name == self.name)
    }

    /// Without the value, which may be a secret.
    fn describe(&self) -> String {
        let subsection = self.subsection.as_deref().map(|name| format!(".{}", String::from_utf8_lossy(name)));
        format!("{}{}.{}", self.section, subsection.unwrap_or_default(), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_git_reads_them() {
        let text = "\u{feff}[A \"B\"]\r\nYes\r\nempty =\nq = \" a\\tb\" # c\n[x.y]\nlong = one\\\n two\nyes";
        let line = |entry: &Entry| format!("{}={}", entry.describe(), String::from_utf8_lossy(&entry.value));
        let lines: Vec<_> = config_entries(text.as_bytes()).unwrap().iter().map(line).collect();
        assert_eq!(lines, ["a.B.yes=true", "a.B.empty=", "a.B.q= a\tb", "x.y.long=one two", "x.y.yes=true"]);
    }

    #[test]
    fn only_new_keys_that_can_run_something_are_risky() {
        let old = "[core]\n\tpager = less\n";
        let harmless = |added: &str| {
            risky_keys(old.as_bytes(), format!("{old}{added}\n").as_bytes(), |_| false).is_empty()
        };
        assert!(harmless("[remote \"o\"]\nurl = git@example.com:a.git\n[branch \"m\"]\nremote = o"));
        assert!(harmless("[remote \"o\"]\nurl = https://[::1]/a"));
        for risky in [
            "pager = sh",
            "[Core] FSMonitor = x",
            "worktree = /",
            "[include]\npath = x",
            "[remote \"o\"]\nurl = \"ext::sh\"",
            "[branch \"m\"]\nremote = evil://x",
            "[submodule \"s\"]\nupdate = !sh",
            "[user]\nname = a\\\n[core]\neditor = x",
            "[user]\nname = a\r[core]\reditor = x",
            "[core",
            &format!("[color \"{}\"]{}", "n".repeat(100_000), "\nkey".repeat(1000)),
        ] {
            assert!(!harmless(risky), "{risky}");
        }
    }
}
