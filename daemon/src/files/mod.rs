//! The file API.

pub(crate) fn hex(digest: ring::digest::Digest) -> String {
    let digits = digest.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
