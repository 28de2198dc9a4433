//! Paths where the sandbox does not show the host's file: masks, and files that Realm generates.
//!
//! Each is a mount too, but a mount cannot be relied on. The kernel removes it when the host replaces
//! the file under it, and it cannot be put on a name that does not exist yet. So the gate checks
//! every path that it resolves against this list, whatever is mounted there.

use std::os::fd::OwnedFd;

use super::path;

/// In a mask, stands for any one name: `versions/*/npmrc`.
const ANY_NAME: &[u8] = b"*";

pub struct Covers {
    masks: Vec<Mask>,
    generated: Vec<(Vec<u8>, OwnedFd)>,
}

/// Hides a path and all that is below it. Case is ignored, as the file system may ignore it.
struct Mask {
    pattern: Vec<u8>,
    /// How many bytes come before the first `*`. Comparing those rules out nearly every path.
    literal: usize,
    depth: usize,
}

impl Covers {
    pub fn new(masks: impl Iterator<Item = Vec<u8>>, generated: Vec<(Vec<u8>, OwnedFd)>) -> Self {
        let mask = |pattern: Vec<u8>| Mask {
            literal: memchr::memchr(ANY_NAME[0], &pattern).unwrap_or(pattern.len()),
            depth: path::segments(&pattern).count(),
            pattern,
        };
        Self { masks: masks.map(mask).collect(), generated }
    }

    /// The keeper's own copy of the file that belongs at this name.
    pub fn generated(&self, folder: &[u8], name: &[u8]) -> Option<&OwnedFd> {
        let found = self.generated.iter().find(|(path, _)| path::below(folder, path) == Some(name));
        found.map(|(_, copy)| copy)
    }

    /// The depth of the innermost mask at or above `path`.
    pub fn mask_over(&self, path: &[u8]) -> Option<usize> {
        let hides = |mask: &&Mask| {
            let start = path.get(..mask.literal);
            start.is_some_and(|start| start.eq_ignore_ascii_case(&mask.pattern[..mask.literal]))
                && mask.agrees_with(path)
                && mask.depth <= path::segments(path).count()
        };
        self.masks.iter().filter(hides).map(|mask| mask.depth).max()
    }

    pub fn has_mask_below(&self, folder: &[u8]) -> bool {
        let depth = path::segments(folder).count();
        self.masks.iter().any(|mask| mask.depth > depth && mask.agrees_with(folder))
    }

    pub fn has_any_below(&self, folder: &[u8]) -> bool {
        self.has_mask_below(folder)
            || self.generated.iter().any(|(path, _)| path::below(folder, path).is_some())
    }
}

impl Mask {
    /// Whether the names match, as far as both have any.
    fn agrees_with(&self, path: &[u8]) -> bool {
        let mut pairs = path::segments(&self.pattern).zip(path::segments(path));
        pairs.all(|(wanted, name)| wanted == ANY_NAME || wanted.eq_ignore_ascii_case(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_hides_whole_names_and_what_is_below_them() {
        let covers = Covers::new([b"/nvm/*/etc/npmrc".to_vec()].into_iter(), Vec::new());
        for path in ["/nvm/v22/etc/npmrc", "/nvm/v22/ETC/npmrc/x"] {
            assert_eq!(covers.mask_over(path.as_bytes()), Some(4), "{path}");
        }
        for path in ["/nvm/v22/etc", "/nvm/v22/etc/npmrc.d", "/nvm/a/b/etc/npmrc", "/nvm"] {
            assert_eq!(covers.mask_over(path.as_bytes()), None, "{path}");
        }
        assert!(covers.has_mask_below(b"/nvm/v22") && !covers.has_mask_below(b"/nvm/v22/bin"));
    }
}
