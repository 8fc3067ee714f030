//! A bounded table of keys that knows what changed since it was last saved.

use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;
use core::ops::{Index, IndexMut, Range};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::codec::KeyReader;
use super::{KeyPlan, task_of};
use crate::Error;
use crate::batch::{Bytes, Scope, StateWriter, decode_front};
use crate::task::Task;

/// Most keys are this short, and never touch the pages set aside for longer ones.
const INLINE_BYTES: usize = 21;

/// How many rows have their keys looked up together.
pub(crate) const GROUP_ROWS: usize = 32;
type Group<T> = heapless::Vec<T, GROUP_ROWS>;

/// A key's place, below `max_keys`. It is not stored, and differs after a restart.
pub(crate) type Slot = u32;

#[derive(Debug, Default)]
struct Entry<T> {
    value: T,
    /// The order in which keys first came, which breaks ties the same way after a restart.
    serial: u32,
    key_len: u32,
    inline: [u8; INLINE_BYTES],
    used: bool,
    changed: bool,
    stored: bool,
}

#[derive(Debug)]
struct Entries<T> {
    entries: Vec<Entry<T>>,
    long_keys: Vec<u8>,
    key_bytes: usize,
    seed: u64,
}

impl<T> Entries<T> {
    #[inline(always)]
    fn key(&self, slot: Slot) -> &[u8] {
        let entry = &self.entries[slot as usize];
        let len = entry.key_len as usize;
        entry
            .inline
            .get(..len)
            .unwrap_or_else(|| &self.long_keys[slot as usize * self.key_bytes..][..len])
    }

    #[inline]
    fn key_and_value(&mut self, slot: Slot) -> (&[u8], &mut T) {
        let Entry { value, inline, key_len, .. } = &mut self.entries[slot as usize];
        let long = || &self.long_keys[slot as usize * self.key_bytes..][..*key_len as usize];
        (inline.get(..*key_len as usize).unwrap_or_else(long), value)
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u64 {
        xxh3_64_with_seed(key, self.seed)
    }
}

/// Spares the usual key a call to `memcmp`.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        8..=16 => {
            one.len() == other.len()
                && one.first_chunk::<8>() == other.first_chunk()
                && one.last_chunk::<8>() == other.last_chunk()
        }
        _ => one == other,
    }
}

/// What leads each of a keyed step's records. The step's own bytes follow.
#[derive(Serialize, Deserialize)]
enum Lead<'a> {
    Step,
    Key {
        #[serde(borrow)]
        key: Bytes<'a>,
        serial: u32,
    },
    Part,
    /// By hash, because the key's bytes are gone once its slot is reused.
    Removed {
        hash: u64,
        serial: u32,
    },
}

/// What a stored record meant.
pub(crate) enum Restored<'r, T> {
    /// It belongs to another task.
    Elsewhere,
    /// It was written by [`KeyTable::save_step`].
    Step(&'r [u8]),
    /// A key's first record. A key that was not there yet has the default value.
    Key(Slot, &'r [u8]),
    /// A further record of the same key.
    Part(Slot, &'r [u8]),
    Removed(Slot, T),
}

#[derive(Debug)]
pub(crate) struct KeyTable<T> {
    index: HashTable<Slot>,
    keys: Entries<T>,
    free: Vec<Slot>,
    changed: Vec<Slot>,
    removed: Vec<(u64, u32)>,
    max_keys: usize,
    next_serial: u32,
    removals: u64,
    /// This task's index, and how many there are.
    task: (usize, usize),
    restoring: Option<Slot>,
}

impl<T: Default> KeyTable<T> {
    /// What a key's first record takes beyond the key and the step's own bytes.
    pub const RECORD_OVERHEAD: usize = 32;

    pub fn new(plan: &KeyPlan, task: &Task<'_>) -> Self {
        let (max_keys, key_bytes) = (plan.max_keys, plan.codec.max_bytes());
        let long_keys = vec![0; if key_bytes > INLINE_BYTES { max_keys * key_bytes } else { 0 }];
        Self {
            // At most half full, hashbrown clears its tombstones in place instead of growing.
            index: HashTable::with_capacity(2 * max_keys + 2),
            keys: Entries {
                entries: Vec::with_capacity(max_keys),
                long_keys,
                key_bytes,
                seed: task.seed,
            },
            free: Vec::with_capacity(max_keys),
            changed: Vec::with_capacity(max_keys),
            removed: Vec::with_capacity(max_keys),
            max_keys,
            next_serial: 0,
            removals: 0,
            task: (task.index, task.count),
            restoring: None,
        }
    }

    pub fn memory_bytes(plan: &KeyPlan) -> u64 {
        let (keys, key_bytes) = (plan.max_keys as u64, plan.codec.max_bytes());
        let buckets = ((2 * keys + 2) * 8).div_ceil(7).next_power_of_two();
        let long_key = if key_bytes > INLINE_BYTES { key_bytes } else { 0 };
        let each =
            size_of::<Entry<T>>() + long_key + 2 * size_of::<Slot>() + size_of::<(u64, u32)>();
        buckets * 5 + 64 + keys * each as u64
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() == self.max_keys
    }

    #[inline(always)]
    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        self.index.find(self.keys.hash(key), |slot| is_same(self.keys.key(*slot), key)).copied()
    }

    /// [`KeyTable::find`] for some rows, in a loop that keeps all it needs in registers.
    #[inline(never)]
    pub fn find_all(
        &self,
        keys: &mut KeyReader<'_>,
        rows: Range<usize>,
    ) -> [Option<Slot>; GROUP_ROWS] {
        let mut slots = [None; GROUP_ROWS];
        for (slot, row) in slots.iter_mut().zip(rows) {
            *slot = self.find(keys.key(row));
        }
        slots
    }

    /// How often a key was removed, after which a slot that was found earlier may be another's.
    #[inline(always)]
    pub fn removals(&self) -> u64 {
        self.removals
    }

    /// The slots in which these keys most likely are, with their entries on the way into the
    /// cache. Each loop is short, so that the processor waits for all its misses at once.
    pub fn preload(&self, keys: &mut KeyReader<'_>, rows: Range<usize>) -> Group<Slot> {
        let rows = rows.take(GROUP_ROWS);
        let hashes: Group<u64> = rows.map(|row| self.keys.hash(keys.key(row))).collect();
        let slots = hashes.iter().filter_map(|hash| self.index.find(*hash, |_| true));
        let slots: Group<Slot> = slots.copied().collect();
        for slot in &slots {
            let entry = &self.keys.entries[*slot as usize];
            black_box((entry.key_len, entry.stored));
        }
        slots
    }

    /// Adds a key that is not there, as changed. Gives `None` when the table is full.
    pub fn insert(&mut self, key: &[u8], value: T) -> Option<Slot> {
        let slot = self.place(key, self.next_serial)?;
        self[slot] = value;
        self.mark_changed(slot);
        Some(slot)
    }

    fn place(&mut self, key: &[u8], serial: u32) -> Option<Slot> {
        if self.is_full() || key.len() > self.keys.key_bytes {
            return None;
        }
        let keys = &mut self.keys;
        let slot = self.free.pop().unwrap_or_else(|| {
            keys.entries.push(Entry::default());
            keys.entries.len() as Slot - 1
        });
        let entry = &mut keys.entries[slot as usize];
        (entry.serial, entry.key_len, entry.used) = (serial, key.len() as u32, true);
        match entry.inline.get_mut(..key.len()) {
            Some(inline) => inline.copy_from_slice(key),
            None => {
                keys.long_keys[slot as usize * keys.key_bytes..][..key.len()].copy_from_slice(key)
            }
        }
        self.next_serial =
            self.next_serial.max(serial).wrapping_add(u32::from(serial >= self.next_serial));
        self.index.insert_unique(keys.hash(key), slot, |slot| keys.hash(keys.key(*slot)));
        Some(slot)
    }

    pub fn remove(&mut self, slot: Slot) -> T {
        let hash = self.keys.hash(self.key(slot));
        if let Ok(found) = self.index.find_entry(hash, |other| *other == slot) {
            found.remove();
            self.free.push(slot);
            self.removals += 1;
        }
        let entry = &mut self.keys.entries[slot as usize];
        entry.used = false;
        if core::mem::take(&mut entry.stored) {
            self.removed.push((hash, entry.serial));
        }
        core::mem::take(&mut entry.value)
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        self.keys.key(slot)
    }

    /// Like indexing, with the key beside the value.
    #[inline]
    pub fn key_and_value(&mut self, slot: Slot) -> (&[u8], &mut T) {
        self.keys.key_and_value(slot)
    }

    pub fn is_used(&self, slot: Slot) -> bool {
        self.keys.entries[slot as usize].used
    }

    #[inline]
    pub fn serial(&self, slot: Slot) -> u32 {
        self.keys.entries[slot as usize].serial
    }

    /// The first slot in use from `from` on, for walks that are resumed or that change the table.
    pub fn next_used(&self, from: Slot) -> Option<Slot> {
        (from..self.keys.entries.len() as Slot).find(|slot| self.keys.entries[*slot as usize].used)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        core::iter::successors(self.next_used(0), |slot| self.next_used(slot + 1))
    }

    /// Puts the key into the next commit.
    #[inline(always)]
    pub fn mark_changed(&mut self, slot: Slot) {
        self.change(slot);
    }

    /// The key's value, which the next commit will hold.
    #[inline(always)]
    pub fn change(&mut self, slot: Slot) -> &mut T {
        let entry = &mut self.keys.entries[slot as usize];
        if !entry.changed {
            entry.changed = true;
            self.changed.push(slot);
        }
        &mut entry.value
    }

    /// The slots marked since the last save, in that order. Some may have been freed since.
    pub fn changed(&self) -> &[Slot] {
        &self.changed
    }

    pub fn has_changes(&self) -> bool {
        !(self.changed.is_empty() && self.removed.is_empty())
    }

    /// Writes a record that belongs to no key, and that every task gets back.
    pub fn save_step(out: &mut StateWriter<'_>, record: &impl Serialize) -> Result<(), Error> {
        out.put(&(Lead::Step, record))
    }

    /// Writes the removals, and has `write` put one or more records for each key in `scope`.
    pub fn save(
        &mut self,
        scope: Scope,
        out: &mut StateWriter<'_>,
        mut write: impl FnMut(Slot, &mut T, &mut KeyWriter<'_, '_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for (hash, serial) in self.removed.drain(..) {
            out.put(&Lead::Removed { hash, serial })?;
        }
        let mut save_key = |slot: Slot| {
            let entry = &mut self.keys.entries[slot as usize];
            (entry.changed, entry.stored) = (false, entry.used);
            if !entry.used {
                return Ok(());
            }
            let (serial, (key, value)) = (entry.serial, self.keys.key_and_value(slot));
            write(slot, value, &mut KeyWriter { out, lead: Lead::Key { key: Bytes(key), serial } })
        };
        match scope {
            Scope::Changes => {
                // In this order, a large table is read from one end to the other.
                self.changed.sort_unstable();
                self.changed.drain(..).try_for_each(&mut save_key)
            }
            Scope::Everything => {
                self.changed.clear();
                (0..(self.index.len() + self.free.len()) as Slot).try_for_each(save_key)
            }
        }
    }

    pub fn restore<'r>(&mut self, record: &'r [u8]) -> Result<Restored<'r, T>, Error> {
        let (lead, rest) = decode_front(record)?;
        Ok(match lead {
            Lead::Step => Restored::Step(rest),
            Lead::Part => {
                self.restoring.map_or(Restored::Elsewhere, |slot| Restored::Part(slot, rest))
            }
            Lead::Key { key: Bytes(key), serial } => {
                self.restoring = None;
                if task_of(key, self.task.1) != self.task.0 {
                    return Ok(Restored::Elsewhere);
                }
                let slot = self.find(key).or_else(|| self.place(key, serial));
                let slot = slot.ok_or_else(|| self.no_room())?;
                self.keys.entries[slot as usize].stored = true;
                self.restoring = Some(slot);
                Restored::Key(slot, rest)
            }
            Lead::Removed { hash, serial } => {
                self.restoring = None;
                let is_it = |slot: &Slot| {
                    self.serial(*slot) == serial && self.keys.hash(self.key(*slot)) == hash
                };
                let Some(&slot) = self.index.find(hash, is_it) else {
                    return Ok(Restored::Elsewhere);
                };
                self.keys.entries[slot as usize].stored = false;
                Restored::Removed(slot, self.remove(slot))
            }
        })
    }

    fn no_room(&self) -> Error {
        Error::mismatch(if self.is_full() {
            alloc::format!(
                "its state holds more keys than `max_keys = {}`; raise that",
                self.max_keys
            )
        } else {
            "its state holds a longer key than its fields' `max_bytes` allow; raise that".into()
        })
    }
}

impl<T> Index<Slot> for KeyTable<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &T {
        &self.keys.entries[slot as usize].value
    }
}

/// Changes made this way are saved only after [`KeyTable::mark_changed`].
impl<T> IndexMut<Slot> for KeyTable<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.keys.entries[slot as usize].value
    }
}

/// Writes the records of one key.
pub(crate) struct KeyWriter<'a, 'w> {
    out: &'a mut StateWriter<'w>,
    lead: Lead<'a>,
}

impl KeyWriter<'_, '_> {
    /// The first record comes back as [`Restored::Key`], and the others as [`Restored::Part`].
    pub fn put(&mut self, record: &impl Serialize) -> Result<(), Error> {
        self.out.put(&(core::mem::replace(&mut self.lead, Lead::Part), record))
    }
}
