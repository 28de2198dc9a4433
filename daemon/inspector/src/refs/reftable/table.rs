//! One reftable: a header, sections of blocks, and a footer that says where the sections are.
//!
//! git seldom reads a table from its start. It jumps to an offset from the footer, through index
//! blocks, to a restart point. An offset that points into the middle of a record would show git a
//! ref that a reading from the start never meets, and a wrong index key would hide one from git. So
//! each offset and key is compared with what the reading from the start has met.

use std::io;

use gix_hash::Kind;

use super::block::{Block, BlockType, Format, Value};
use crate::cursor::{Cursor, require};
use crate::file::{RegularFile, damaged};

const MAX_TABLE_BYTES: u64 = 512 << 20;
/// After a copy of the header, the footer has five offsets and a CRC.
const FOOTER_FIELD_BYTES: usize = 5 * 8 + 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    Refs,
    RefsAndLogs,
}

pub type Visit<'a> = &'a mut dyn FnMut(&[u8], Value);

/// Gives `visit` the key and value of each record. They only count if this then succeeds.
pub fn read(file: &RegularFile, parts: Parts, visit: Visit) -> io::Result<()> {
    parse(&file.read_all(MAX_TABLE_BYTES)?, parts, visit).ok_or_else(damaged)
}

fn parse(bytes: &[u8], parts: Parts, visit: Visit) -> Option<()> {
    let format = parse_header(bytes)?;
    let end_of_blocks = bytes.len().checked_sub(format.header_bytes + FOOTER_FIELD_BYTES)?;
    let mut footer = Cursor::new(&bytes[end_of_blocks..]);
    require(end_of_blocks >= format.header_bytes)?;
    require(footer.take(format.header_bytes)? == &bytes[..format.header_bytes])?;
    let (ref_index, _objects, _object_index) = (footer.u64()?, footer.u64()?, footer.u64()?);
    let (first_log, log_index) = (footer.u64()?, footer.u64()?);

    let mut blocks = Blocks { bytes: &bytes[..end_of_blocks], format, offset: 0 };
    blocks.read_section(BlockType::Ref, ref_index, visit)?;
    if parts == Parts::Refs {
        return Some(());
    }
    // These map ids back to blocks of refs. git's ref store writes them, and never reads them.
    while matches!(blocks.next_type(), Some(BlockType::Object | BlockType::Index)) {
        blocks.take()?;
    }
    let has_logs = blocks.next_type() == Some(BlockType::Log);
    require(first_log == if has_logs { blocks.offset as u64 } else { 0 })?;
    blocks.read_section(BlockType::Log, log_index, visit)?;
    require(blocks.is_at_end())
}

fn parse_header(bytes: &[u8]) -> Option<Format> {
    let mut cursor = Cursor::new(bytes);
    let [b'R', b'E', b'F', b'T', version] = cursor.array()? else { return None };
    let block_bytes = cursor.u24()? as usize;
    let _range_of_updates = cursor.array::<16>()?;
    let hash = match version {
        1 => Kind::Sha1,
        2 => match &cursor.array()? {
            b"sha1" => Kind::Sha1,
            b"s256" => Kind::Sha256,
            _ => return None,
        },
        _ => return None,
    };
    Some(Format { hash, block_bytes, header_bytes: bytes.len() - cursor.rest.len() })
}

struct Blocks<'a> {
    bytes: &'a [u8],
    format: Format,
    offset: usize,
}

/// What an index record should say of a block, and what its first key is.
struct Span {
    offset: usize,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
}

impl<'a> Blocks<'a> {
    fn is_at_end(&self) -> bool {
        self.format.start_of_block(self.offset) >= self.bytes.len()
    }

    fn next_type(&self) -> Option<BlockType> {
        BlockType::of(*self.bytes.get(self.format.start_of_block(self.offset))?)
    }

    fn take(&mut self) -> Option<Block<'a>> {
        let block = Block::parse(self.bytes, self.offset, self.format)?;
        self.offset = block.next_offset;
        Some(block)
    }

    /// Reads the blocks of one type, and then their index.
    ///
    /// An index has levels. The first lists the section's blocks, and each further one lists the blocks
    /// of the level before. So its records, taken together, name every block in order up to those of
    /// the top level, where the footer must point.
    fn read_section(&mut self, block_type: BlockType, top_of_index: u64, visit: Visit) -> Option<()> {
        let mut spans = Vec::new();
        while self.next_type() == Some(block_type) {
            spans.push(self.read_block(&mut |key, value| {
                visit(key, value);
                Some(())
            })?);
        }
        require(are_in_order(&spans))?;
        if top_of_index == 0 {
            return Some(());
        }

        let (leaf_count, mut named) = (spans.len(), 0);
        while self.next_type() == Some(BlockType::Index) {
            let span = self.read_block(&mut |key, value| {
                let expected: &Span = spans.get(named)?;
                named += 1;
                require(key == expected.last_key && value == Value::BlockOffset(expected.offset as u64))
            })?;
            spans.push(span);
        }
        let top = &spans[named..];
        require(named >= leaf_count && top.first()?.offset as u64 == top_of_index && are_in_order(top))
    }

    fn read_block(&mut self, visit: &mut dyn FnMut(&[u8], Value) -> Option<()>) -> Option<Span> {
        let (offset, mut first_key) = (self.offset, None);
        let last_key = self.take()?.for_each_record(&mut |key, value| {
            first_key.get_or_insert_with(|| key.to_vec());
            visit(key, value)
        })?;
        Some(Span { offset, first_key: first_key?, last_key })
    }
}

fn are_in_order(spans: &[Span]) -> bool {
    spans.is_sorted_by(|one, next| one.last_key < next.first_key)
}
