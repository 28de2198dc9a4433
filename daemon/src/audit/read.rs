//! Reading a log page by page.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use realm_proto::api::{AuditPage, AuditReadParams};
use realm_proto::{Dirs, Error};

use super::Files;
use super::chain::{MAX_LINE_BYTES, next_line};

/// A page ends with the line that passes this size.
const PAGE_BYTES: usize = 256 << 10;

/// Lines that hold no event are passed over; `verify` reports them.
pub fn read(dirs: &Dirs, params: &AuditReadParams) -> Result<AuditPage, Error> {
    let files = Files::of(dirs, &params.session_id)?;
    let limit = params.limit.unwrap_or(usize::MAX);
    page(&files, params.cursor.unwrap_or(0), limit).map_err(|error| files.explain(error))
}

/// A cursor is an offset in the file.
fn page(files: &Files, cursor: u64, limit: usize) -> io::Result<AuditPage> {
    let mut log = File::open(&files.log)?;
    let length = log.metadata()?.len();
    let start = log.seek(SeekFrom::Start(cursor.min(length)))?;
    let mut input = BufReader::new(log.take(length.saturating_sub(start)));
    let (mut page, mut line, mut size) = (AuditPage { entries: Vec::new(), next: start }, Vec::new(), 0);
    while page.entries.len() < limit && size < PAGE_BYTES && next_line(&mut input, &mut line)? {
        if !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES {
            break; // It may still be being written.
        }
        page.next += line.len() as u64;
        if let Ok(event) = serde_json::from_slice(&line) {
            page.entries.push(event);
            size += line.len();
        }
    }
    Ok(page)
}
