//! Paths and output are bytes, and JSON strings are not.

use std::ffi::{OsStr, OsString};
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Code, Error};

/// The values of an API field and its `Base64` sibling. The sibling is there if the text is lossy.
pub fn split(bytes: &[u8]) -> (String, Option<String>) {
    match std::str::from_utf8(bytes) {
        Ok(text) => (text.to_owned(), None),
        Err(_) => (String::from_utf8_lossy(bytes).into_owned(), Some(encode(bytes))),
    }
}

pub fn split_path(path: &Path) -> (String, Option<String>) {
    split(path.as_os_str().as_bytes())
}

/// The bytes of the API field `name`. Its `Base64` sibling wins where both are given.
pub fn join(name: &str, text: Option<&str>, base64: Option<&str>) -> Result<Vec<u8>, Error> {
    let invalid = |cause, fix| Error::new(Code::SchemaInvalid, cause, fix);
    match (base64, text) {
        (Some(encoded), _) => BASE64_STANDARD.decode(encoded).map_err(|error| {
            invalid(
                format!("`{name}Base64` is not base64 ({error})"),
                "use the padded standard alphabet".into(),
            )
        }),
        (None, Some(text)) => Ok(text.into()),
        (None, None) => {
            Err(invalid(format!("`{name}` is missing"), format!("give `{name}` or `{name}Base64`")))
        }
    }
}

pub fn join_path(name: &str, text: Option<&str>, base64: Option<&str>) -> Result<PathBuf, Error> {
    Ok(OsString::from_vec(join(name, text, base64)?).into())
}

pub fn encode(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Bytes in Realm's own messages and files: a string if they are UTF-8, else `{"base64": "…"}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Raw(OsString);

impl Raw {
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(OsString::from_vec(bytes.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Deref for Raw {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl<T: AsRef<OsStr>> From<T> for Raw {
    fn from(value: T) -> Self {
        Self(value.as_ref().into())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Encoded {
    Text(String),
    Binary { base64: String },
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => Encoded::Binary { base64: encode(self.as_bytes()) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Encoded::deserialize(deserializer)? {
            Encoded::Text(text) => Ok(Self(text.into())),
            Encoded::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).map(Self::from_bytes).map_err(de::Error::custom)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_json() {
        for bytes in [&b"caf\xc3\xa9"[..], b"caf\xe9", b"", b"a//b/./"] {
            let json = serde_json::to_string(&Raw::from_bytes(bytes)).unwrap();
            assert_eq!(serde_json::from_str::<Raw>(&json).unwrap().as_bytes(), bytes);
            let (text, base64) = split(bytes);
            assert_eq!(join("path", Some(&text), base64.as_deref()).unwrap(), bytes);
        }
    }
}
