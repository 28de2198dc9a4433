//! Reads the fields of git's binary formats. Each method gives `None` if the bytes run out.

use gix_hash::{Kind, ObjectId, oid};

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// The bytes before the next `end`, which is passed over too.
    pub fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let field = self.take(memchr::memchr(end, self.rest)?)?;
        self.take(1)?;
        Some(field)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u24(&mut self) -> Option<u32> {
        self.array().map(|[high, middle, low]| u32::from_be_bytes([0, high, middle, low]))
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn id(&mut self, hash: Kind) -> Option<ObjectId> {
        oid::try_from_bytes(self.take(hash.len_in_bytes())?).ok().map(ToOwned::to_owned)
    }

    /// The number format of indexes, reftables and delta offsets: seven bits to a byte, highest
    /// first, with one added for each further byte.
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0u64;
        loop {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    /// The number format of sizes in packs: seven bits to a byte, lowest first.
    pub fn size(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(value);
            }
        }
        None
    }
}

/// Lets a parser that returns an `Option` state a condition: `require(count > 0)?`.
pub fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
