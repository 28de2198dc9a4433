//! Objects that have a file of their own.

use std::io::{self, Read};

use gix_hash::oid;
use gix_object::Kind;

use super::inflate::{Inflater, Stream};
use super::short;
use crate::file::{RegularFile, damaged, damaged_unless};
use crate::types::{Result, failed_on, unreadable};

/// git reads no longer header.
const MAX_HEADER_BYTES: usize = 32;

/// An object's kind and size, and the stream of its bytes.
pub fn open<'a>(file: &'a RegularFile, inflater: &'a mut Inflater) -> io::Result<(Kind, u64, Stream<'a>)> {
    let mut stream = inflater.open(file, 0, file.size);
    let mut header = [0; MAX_HEADER_BYTES];
    for length in 1..=MAX_HEADER_BYTES {
        stream.read_exact(&mut header[length - 1..length])?;
        if let header @ [.., 0] = &header[..length] {
            let (kind, size, _) = gix_object::decode::loose_header(header).map_err(|_| damaged())?;
            // git takes "blob 7", but not "blob 07" or "blob +7".
            damaged_unless(*gix_object::encode::loose_header(kind, size) == *header)?;
            return Ok((kind, size, stream));
        }
    }
    Err(damaged())
}

pub fn check_loose_object(file: &RegularFile, id: &oid, inflater: &mut Inflater) -> Result<()> {
    let actual = open(file, inflater).and_then(|(kind, size, mut stream)| {
        let actual = stream.hash_rest(kind, size, id.kind())?;
        damaged_unless(stream.end() == file.size)?;
        Ok(actual)
    });
    if actual.map_err(failed_on(format_args!("object {}", short(id))))? != id {
        return Err(unreadable(format!("object {} does not match its id", short(id))));
    }
    Ok(())
}
