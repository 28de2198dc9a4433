//! An `.idx` file: the sorted ids of a pack's objects, and where each one starts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::ops::Range;

use gix_hash::{Kind, ObjectId, oid};

use crate::file::{RegularFile, damaged, damaged_unless};

const VERSION_2_HEADER: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const FANOUT_BYTES: usize = 256 * 4;
/// In version 2, the rest of such an offset is a row in a table of 64-bit offsets.
const IS_LARGE_OFFSET: u32 = 1 << 31;
/// Ids are read this many at a time. A lookup must not cost a read of the whole file.
const IDS_PER_PAGE: u32 = 128;

pub struct PackIndex {
    file: RegularFile,
    pub hash: Kind,
    /// How many ids start with each byte or a lower one.
    fanout: Vec<u32>,
    ids: Column,
    offsets: Column,
    /// Version 1 has none.
    large_offsets: Option<Column>,
    pages: HashMap<u32, Vec<u8>>,
}

/// Where one field of each row lies in the file.
#[derive(Clone, Copy)]
struct Column {
    start: u64,
    stride: usize,
}

impl Column {
    fn at(self, row: u32) -> u64 {
        self.start + u64::from(row) * self.stride as u64
    }
}

impl PackIndex {
    pub fn new(file: RegularFile, hash: Kind) -> io::Result<Self> {
        let header = file.read_array::<8>(0)?;
        let is_version_2 = header == VERSION_2_HEADER;
        damaged_unless(is_version_2 || header[..4] != VERSION_2_HEADER[..4])?;
        let fanout_start = if is_version_2 { header.len() as u64 } else { 0 };
        let fanout = file.read_array::<FANOUT_BYTES>(fanout_start)?;
        let fanout: Vec<u32> = fanout.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect();
        let (count, start, id_bytes) = (fanout[255], fanout_start + FANOUT_BYTES as u64, hash.len_in_bytes());

        let (ids, offsets, large_offsets) = if is_version_2 {
            let ids = Column { start, stride: id_bytes };
            let checksums = Column { start: ids.at(count), stride: 4 };
            let offsets = Column { start: checksums.at(count), stride: 4 };
            (ids, offsets, Some(Column { start: offsets.at(count), stride: 8 }))
        } else {
            let stride = 4 + id_bytes;
            (Column { start: start + 4, stride }, Column { start, stride }, None)
        };
        damaged_unless(fanout.is_sorted() && offsets.at(count) + 2 * id_bytes as u64 <= file.size)?;
        Ok(Self { file, hash, fanout, ids, offsets, large_offsets, pages: HashMap::new() })
    }

    pub fn count(&self) -> u32 {
        self.fanout[255]
    }

    pub fn pack_checksum(&self) -> io::Result<Vec<u8>> {
        self.file.read_range(self.start_of_trailer(), self.hash.len_in_bytes())
    }

    /// The rows in which git looks for an id.
    pub fn rows_for(&self, id: &oid) -> Range<u32> {
        let first_byte = usize::from(id.first_byte());
        first_byte.checked_sub(1).map_or(0, |lower| self.fanout[lower])..self.fanout[first_byte]
    }

    pub fn id(&mut self, row: u32) -> io::Result<ObjectId> {
        let first_row = row - row % IDS_PER_PAGE;
        let row_count = (self.count() - first_row).min(IDS_PER_PAGE) as usize;
        let page = match self.pages.entry(first_row) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(place) => {
                place.insert(self.file.read_range(self.ids.at(first_row), row_count * self.ids.stride)?)
            }
        };
        let start = (row - first_row) as usize * self.ids.stride;
        Ok(ObjectId::from_bytes_or_panic(&page[start..][..self.hash.len_in_bytes()]))
    }

    pub fn offset(&self, row: u32) -> io::Result<u64> {
        let offset = u32::from_be_bytes(self.file.read_array(self.offsets.at(row))?);
        match self.large_offsets {
            Some(column) if offset & IS_LARGE_OFFSET != 0 => {
                let place = column.at(offset & !IS_LARGE_OFFSET);
                damaged_unless(place + 8 <= self.start_of_trailer())?;
                self.file.read_array(place).map(u64::from_be_bytes)
            }
            _ => Ok(offset.into()),
        }
    }

    /// The first row whose id is not below `id`. It is `count()` if there is none.
    pub fn first_row_from(&mut self, id: &oid) -> io::Result<u32> {
        let Range { mut start, mut end } = self.rows_for(id);
        while start < end {
            let middle = start.midpoint(end);
            if *self.id(middle)? < *id {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        Ok(start)
    }

    pub fn row_of(&mut self, id: &oid) -> io::Result<Option<u32>> {
        let row = self.first_row_from(id)?;
        Ok((row < self.count() && self.id(row)? == id).then_some(row))
    }

    /// The row of a delta's base, which must be there.
    pub fn row_of_base(&mut self, id: &oid) -> io::Result<u32> {
        self.row_of(id)?.ok_or_else(damaged)
    }

    /// The trailer is the pack's checksum, and then this file's own.
    fn start_of_trailer(&self) -> u64 {
        self.file.size - 2 * self.hash.len_in_bytes() as u64
    }
}
