//! Proves that a pack holds what its index says.
//!
//! Deltas form trees, each with a whole object at its root. Walking down each tree inflates every
//! entry once, as `git index-pack` does.

use std::io;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use gix_hash::ObjectId;

use super::inflate::Inflater;
use super::pack::{Form, HEADER_BYTES, Pack};
use super::pack_index::PackIndex;
use super::{MAX_OBJECT_BYTES, Object, delta, short};
use crate::file::{RegularFile, damaged, damaged_unless};
use crate::types::{Result, failed_on, unreadable};

const MAX_THREADS: usize = 8;
/// A smaller pack is checked before a thread would have started.
const PACK_BYTES_PER_THREAD: u64 = 256 << 10;

pub fn check_pack(pack: RegularFile, index: RegularFile, hash: gix_hash::Kind) -> Result<()> {
    let mut index = PackIndex::new(index, hash).map_err(failed_on("the pack's index"))?;
    let listed = list_by_offset(&mut index).map_err(failed_on("the pack's index"))?;
    let pack = Pack::new(pack, &index).map_err(failed_on("the pack"))?;
    let forest = Forest::new(pack, listed, index).map_err(failed_on("the pack"))?;

    let cpus = thread::available_parallelism().map_or(1, NonZero::get);
    let useful_threads = (forest.pack.end_of_entries() / PACK_BYTES_PER_THREAD) as usize;
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let helpers: Vec<_> = (1..cpus.min(useful_threads).min(MAX_THREADS))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, || forest.check_trees()).ok())
            .collect();
        helpers.into_iter().fold(forest.check_trees(), |outcome, helper| {
            outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

/// What the index says of one entry of the pack.
struct Listed {
    offset: u64,
    id: ObjectId,
}

/// Also checks the order of the ids, so that git's search finds what this list has.
fn list_by_offset(index: &mut PackIndex) -> io::Result<Vec<Listed>> {
    let mut listed: Vec<Listed> = Vec::new();
    for row in 0..index.count() {
        let id = index.id(row)?;
        let is_in_order = listed.last().is_none_or(|previous| previous.id <= id);
        damaged_unless(is_in_order && index.rows_for(&id).contains(&row) && !id.is_null())?;
        listed.push(Listed { offset: index.offset(row)?, id });
    }
    listed.sort_unstable_by_key(|entry| entry.offset);
    Ok(listed)
}

/// Entries are known by their place in `listed`.
struct Forest {
    pack: Pack,
    listed: Vec<Listed>,
    roots: Vec<u32>,
    /// Each delta as (base, delta), sorted by base. A base's delta with the most below it is first.
    deltas: Vec<(u32, u32)>,
    next_root: AtomicUsize,
}

impl Forest {
    fn new(pack: Pack, listed: Vec<Listed>, mut index: PackIndex) -> io::Result<Self> {
        damaged_unless(listed.first().map_or(pack.end_of_entries(), |first| first.offset) == HEADER_BYTES)?;
        let (mut roots, mut deltas) = (Vec::new(), Vec::new());
        for (place, entry) in (0..).zip(&listed) {
            let base_offset = match pack.entry(entry.offset)?.form {
                Form::Whole(_) => {
                    roots.push(place);
                    continue;
                }
                Form::DeltaOfOffset(offset) => offset,
                Form::DeltaOfId(id) => index.row_of_base(&id).and_then(|row| index.offset(row))?,
            };
            let base =
                listed.binary_search_by_key(&base_offset, |entry| entry.offset).map_err(|_| damaged())?;
            deltas.push((base as u32, place));
        }
        deltas.sort_unstable();
        let mut forest = Self { pack, listed, roots, deltas, next_root: AtomicUsize::new(0) };
        forest.put_heavy_deltas_first()?;
        Ok(forest)
    }

    /// A base stays in memory until its last delta is built. If that is the one with the most below
    /// it, then few bases are held at once, however long the chains are.
    fn put_heavy_deltas_first(&mut self) -> io::Result<()> {
        let mut top_down = self.roots.clone();
        let mut done = 0;
        while let Some(&base) = top_down.get(done) {
            top_down.extend(self.deltas_of(base));
            done += 1;
        }
        // Deltas that are each other's bases hang from no root, and so would never be checked.
        damaged_unless(top_down.len() == self.listed.len())?;

        let mut weights = vec![0u32; self.listed.len()];
        for &base in top_down.iter().rev() {
            weights[base as usize] =
                1 + self.deltas_of(base).map(|delta| weights[delta as usize]).sum::<u32>();
        }
        self.deltas.sort_by_key(|&(base, delta)| (base, std::cmp::Reverse(weights[delta as usize])));
        Ok(())
    }

    fn deltas_of(&self, base: u32) -> impl Iterator<Item = u32> {
        let start = self.deltas.partition_point(|&(other, _)| other < base);
        self.deltas[start..].iter().take_while(move |&&(other, _)| other == base).map(|&(_, delta)| delta)
    }

    /// One thread's share of the work.
    fn check_trees(&self) -> Result<()> {
        let mut inflater = Inflater::default();
        while let Some(&root) = self.roots.get(self.next_root.fetch_add(1, Ordering::Relaxed)) {
            if let Err(error) = self.check_tree(root, &mut inflater) {
                self.next_root.store(self.roots.len(), Ordering::Relaxed);
                return Err(error);
            }
        }
        Ok(())
    }

    fn check_tree(&self, root: u32, inflater: &mut Inflater) -> Result<()> {
        let mut pending = vec![(root, None)];
        while let Some((place, base)) = pending.pop() {
            let id = &self.listed[place as usize].id;
            let outcome = self.rebuild(place, base, inflater);
            match outcome.map_err(failed_on(format_args!("object {} in the pack", short(id))))? {
                Rebuilt::Forged => {
                    return Err(unreadable(format!(
                        "object {} in the pack does not match its id",
                        short(id)
                    )));
                }
                Rebuilt::Streamed => {}
                Rebuilt::Kept(object) => {
                    pending.extend(self.deltas_of(place).map(|delta| (delta, Some(object.clone()))));
                }
            }
        }
        Ok(())
    }

    fn rebuild(&self, place: u32, base: Option<Rc<Object>>, inflater: &mut Inflater) -> io::Result<Rebuilt> {
        let Listed { offset, id } = &self.listed[place as usize];
        let entry = self.pack.entry(*offset)?;
        let mut stream = self.pack.stream(&entry, inflater);
        let keep =
            |object: Object| if object.has_id(id) { Rebuilt::Kept(object.into()) } else { Rebuilt::Forged };
        let rebuilt = match (entry.form, base) {
            (Form::Whole(kind), _) if self.deltas_of(place).next().is_none() => {
                let is_genuine = stream.hash_rest(kind, entry.size, id.kind())? == *id;
                if is_genuine { Rebuilt::Streamed } else { Rebuilt::Forged }
            }
            (Form::Whole(kind), _) => {
                keep(Object { kind, data: stream.read_rest(entry.size, MAX_OBJECT_BYTES)? })
            }
            (_, Some(base)) => {
                let delta = stream.read_rest(entry.size, MAX_OBJECT_BYTES)?;
                keep(Object { kind: base.kind, data: delta::apply(&base.data, &delta)? })
            }
            (_, None) => return Err(damaged()),
        };
        // With no gap and no overlap, the pack has no bytes but those that were checked.
        let next = self.listed.get(place as usize + 1).map_or(self.pack.end_of_entries(), |next| next.offset);
        damaged_unless(stream.end() == next)?;
        Ok(rebuilt)
    }
}

enum Rebuilt {
    Forged,
    /// It is genuine, and no delta needs it.
    Streamed,
    Kept(Rc<Object>),
}
