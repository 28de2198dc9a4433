use std::fs::File;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap};

/// A number in a file, shared by every process that maps it.
pub struct SharedCounter(pub &'static AtomicU64);

impl SharedCounter {
    pub fn map(file: &File) -> std::io::Result<Self> {
        let size = size_of::<AtomicU64>();
        file.set_len(size as u64)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, page-aligned and never unmapped. Every bit pattern is a valid
        // counter, and the other processes use it atomically too.
        Ok(Self(unsafe { &*mmap(std::ptr::null_mut(), size, access, MapFlags::SHARED, file, 0)?.cast() }))
    }
}
