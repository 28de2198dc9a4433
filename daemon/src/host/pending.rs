//! Stands in for parts of `realm_sandbox` until they land.

pub const SYSTEM_TREES: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt", "/nix/store", "/sys"];

pub fn remove_tree(path: &std::path::Path) -> std::io::Result<()> {
    std::fs::remove_dir_all(path)
}

pub mod git {
    use std::path::{Path, PathBuf};

    pub struct Entry {
        pub section: String,
        pub subsection: Option<Vec<u8>>,
        pub name: String,
        pub value: Option<Vec<u8>>,
    }

    pub fn config_entries(bytes: &[u8]) -> Option<Vec<Entry>> {
        let file = gix_config::File::try_from(std::str::from_utf8(bytes).ok()?).ok()?;
        let mut entries = Vec::new();
        for section in file.sections() {
            for name in section.value_names() {
                entries.push(Entry {
                    section: section.header().name().to_string(),
                    subsection: section.header().subsection_name().map(|name| name.to_vec()),
                    name: name.to_string(),
                    value: section.value(&name).map(|value| value.to_vec()),
                });
            }
        }
        Some(entries)
    }

    pub struct Index(Vec<Vec<u8>>);

    impl Index {
        pub fn read(_: &Path) -> Option<Self> {
            None
        }
        pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
            self.0.iter().map(Vec::as_slice)
        }
        pub fn holds(&self, _: &[u8], _: &[u8]) -> bool {
            false
        }
    }

    pub fn dir_of(workspace: &Path) -> Option<PathBuf> {
        Some(workspace.join(".git"))
    }
}
