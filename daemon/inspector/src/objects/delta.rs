//! A delta builds an object from pieces of another, its base, and from bytes of its own.

use std::io::{self, ErrorKind};

use super::MAX_OBJECT_BYTES;
use crate::cursor::{Cursor, require};
use crate::file::damaged;

const IS_COPY: u8 = 0x80;
/// What a copy means by a length of zero.
const DEFAULT_COPY_BYTES: usize = 0x10000;

pub fn result_size(delta: &[u8]) -> io::Result<u64> {
    let mut cursor = Cursor::new(delta);
    cursor.size().and_then(|_base_size| cursor.size()).ok_or_else(damaged)
}

pub fn apply(base: &[u8], delta: &[u8]) -> io::Result<Vec<u8>> {
    if result_size(delta)? > MAX_OBJECT_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    follow_instructions(base, Cursor::new(delta)).ok_or_else(damaged)
}

fn follow_instructions(base: &[u8], mut delta: Cursor) -> Option<Vec<u8>> {
    require(delta.size()? == base.len() as u64)?;
    let size = delta.size()? as usize;
    let mut result = Vec::with_capacity(size);
    while let Some(instruction) = delta.u8() {
        let piece = if instruction & IS_COPY == 0 {
            require(instruction != 0)?;
            delta.take(instruction.into())?
        } else {
            let start = sparse_number(&mut delta, instruction & 0x0f)?;
            let length = sparse_number(&mut delta, instruction >> 4 & 0x07)?;
            base.get(start..)?.get(..if length == 0 { DEFAULT_COPY_BYTES } else { length })?
        };
        require(piece.len() <= size - result.len())?;
        result.extend_from_slice(piece);
    }
    (result.len() == size).then_some(result)
}

/// A little-endian number whose zero bytes are left out. `present` has a bit for each that is there.
fn sparse_number(delta: &mut Cursor, present: u8) -> Option<usize> {
    let mut places = (0..4).filter(|place| present >> place & 1 != 0);
    places.try_fold(0, |number, place| Some(number | usize::from(delta.u8()?) << (8 * place)))
}
