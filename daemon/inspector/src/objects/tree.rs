//! The entries of a tree, and the files in which it differs from other trees.

use std::cmp::Ordering;

use gix_hash::ObjectId;

use super::{Object, Store, short};
use crate::cursor::{Cursor, require};
use crate::types::{Form, Result, Unreadable, unreadable};

/// Linux opens no longer path.
pub const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EntryKind {
    File,
    Link,
    Tree,
    Submodule,
    /// git never writes such a mode, and its commands disagree on what one means.
    Unknown,
}

impl EntryKind {
    /// Only the type counts, as for git: old trees have modes such as 100664.
    pub fn of_mode(mode: u32) -> Self {
        match mode & !0o7777 {
            0o100000 => Self::File,
            0o120000 => Self::Link,
            0o040000 => Self::Tree,
            0o160000 => Self::Submodule,
            _ => Self::Unknown,
        }
    }

    pub fn of_octal_mode(digits: &[u8]) -> Option<Self> {
        require(digits.iter().all(u8::is_ascii_digit))?;
        u32::from_str_radix(str::from_utf8(digits).ok()?, 8).ok().map(Self::of_mode)
    }

    pub fn form(self) -> Option<Form> {
        match self {
            Self::File => Some(Form::File),
            Self::Link => Some(Form::Link),
            Self::Submodule => Some(Form::Submodule),
            Self::Tree | Self::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TreeEntry<'a> {
    pub name: &'a [u8],
    pub kind: EntryKind,
    id: &'a [u8],
}

impl TreeEntry<'_> {
    pub fn id(&self) -> ObjectId {
        ObjectId::from_bytes_or_panic(self.id)
    }

    /// git sorts a folder as if its name ended with a slash.
    fn cmp_in_tree(&self, other: &Self) -> Ordering {
        let slash = |entry: &Self| (entry.kind == EntryKind::Tree).then_some(&b'/');
        self.name.iter().chain(slash(self)).cmp(other.name.iter().chain(slash(other)))
    }
}

/// Every entry, in the tree's own order, whether or not that is sorted. `None` if it is damaged.
pub fn entries(tree: &Object, hash: gix_hash::Kind) -> Option<Vec<TreeEntry<'_>>> {
    let (mut cursor, mut entries) = (Cursor::new(&tree.data), Vec::new());
    while !cursor.is_empty() {
        let kind = match cursor.until(b' ')? {
            b"100644" => EntryKind::File,
            b"40000" => EntryKind::Tree,
            rarer => EntryKind::of_octal_mode(rarer)?,
        };
        entries.push(TreeEntry { kind, name: cursor.until(0)?, id: cursor.take(hash.len_in_bytes())? });
    }
    Some(entries)
}

/// What a tree has at a path.
pub fn look_up(store: &mut Store, top: ObjectId, path: &[u8]) -> Result<Option<(EntryKind, ObjectId)>> {
    let mut found = (EntryKind::Tree, top);
    for name in path.split(|&byte| byte == b'/') {
        let (EntryKind::Tree, id) = found else { return Ok(None) };
        let tree = store.tree(&id)?;
        let entries = entries(&tree, store.hash).unwrap_or_default();
        let Some(entry) = entries.iter().find(|entry| entry.name == name) else { return Ok(None) };
        found = (entry.kind, entry.id());
    }
    Ok(Some(found))
}

/// Whether a name stays in its folder. With others, such as `..`, the path that is judged would not
/// be the path that is written.
pub fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/')
}

pub fn odd_entry(path: &[u8]) -> Unreadable {
    unreadable(format!(
        "the entry `{:.200}` has a name or mode that git never writes",
        String::from_utf8_lossy(path)
    ))
}

/// A file, a symlink or a submodule, by its whole path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Blob {
    pub path: Vec<u8>,
    pub form: Form,
    pub id: ObjectId,
}

pub struct Folder {
    /// Empty at the top. Otherwise it ends with a slash.
    pub path: Vec<u8>,
    pub tree: ObjectId,
    /// The same folder in each parent commit that has it.
    pub parents: Vec<ObjectId>,
}

/// Yields the blobs in and below some folders that none of a folder's parents has at the same path.
pub struct Walk {
    folders: Vec<Folder>,
    blobs: Vec<Blob>,
}

impl Walk {
    pub fn new(folders: Vec<Folder>) -> Self {
        Self { folders, blobs: Vec::new() }
    }

    /// Yields what a commit's tree has and another's does not.
    pub fn between(tree: ObjectId, other: ObjectId) -> Self {
        Self::new(vec![Folder { path: Vec::new(), tree, parents: vec![other] }])
    }

    /// Yields every blob of `tree`.
    pub fn whole(path: &[u8], tree: ObjectId) -> Self {
        Self::new(vec![Folder { path: path.into(), tree, parents: Vec::new() }])
    }

    pub fn next(&mut self, store: &mut Store) -> Result<Option<Blob>> {
        self.next_where(store, |_| true)
    }

    /// Enters only the folders that `should_enter` accepts.
    pub fn next_where(
        &mut self,
        store: &mut Store,
        mut should_enter: impl FnMut(&Folder) -> bool,
    ) -> Result<Option<Blob>> {
        while self.blobs.is_empty()
            && let Some(folder) = self.folders.pop()
        {
            if !folder.parents.contains(&folder.tree) && should_enter(&folder) {
                self.enter(store, &folder)?;
            }
        }
        Ok(self.blobs.pop())
    }

    /// An entry is passed over only where a parent has the very same one. So a tree that is unsorted
    /// or repeats a name can only yield more, and the same goes for a parent that cannot be read.
    fn enter(&mut self, store: &mut Store, folder: &Folder) -> Result<()> {
        let hash = store.hash;
        let tree = store.tree(&folder.tree)?;
        let damaged = || unreadable(format!("tree {} is damaged", short(&folder.tree)));
        let parent_trees: Vec<_> = folder.parents.iter().filter_map(|id| store.tree(id).ok()).collect();
        let parent_entries: Vec<_> = parent_trees.iter().filter_map(|tree| entries(tree, hash)).collect();
        let mut parents: Vec<&[TreeEntry]> = parent_entries.iter().map(Vec::as_slice).collect();

        let own_entries = entries(&tree, hash).ok_or_else(damaged)?;
        store.budget.spend((own_entries.len() * parents.len()) as u64)?;
        let mut namesakes = Vec::new();
        for entry in own_entries {
            namesakes.clear();
            namesakes.extend(parents.iter_mut().filter_map(|rest| advance_to(rest, &entry)));
            if namesakes.contains(&entry) {
                continue;
            }
            let mut path = [&folder.path, entry.name].concat();
            store.budget.spend(path.len() as u64)?;
            if !is_plain_name(entry.name) || path.len() > MAX_PATH_BYTES {
                return Err(odd_entry(&path));
            }
            match entry.kind.form() {
                Some(form) => self.blobs.push(Blob { path, form, id: entry.id() }),
                None if entry.kind == EntryKind::Tree => {
                    path.push(b'/');
                    let parents = namesakes.iter().map(TreeEntry::id).collect();
                    self.folders.push(Folder { path, tree: entry.id(), parents });
                }
                None => return Err(odd_entry(&path)),
            }
        }
        Ok(())
    }
}

/// Moves through a parent's entries up to where `wanted` would be, and takes the entry there.
fn advance_to<'a>(rest: &mut &[TreeEntry<'a>], wanted: &TreeEntry) -> Option<TreeEntry<'a>> {
    loop {
        let next = rest.first()?;
        match if next == wanted { Ordering::Equal } else { next.cmp_in_tree(wanted) } {
            Ordering::Less => *rest = &rest[1..],
            // A file named `a/` sorts like the folder `a`, and is not it.
            Ordering::Equal => {
                return rest.split_off_first().copied().filter(|found| found.name == wanted.name);
            }
            Ordering::Greater => return None,
        }
    }
}
