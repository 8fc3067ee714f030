//! Exactly-once updates to a key-value store that knows nothing of transactions.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::Versioned;
use crate::{BatchId, Error};

/// A program's own key-value store.
pub trait Backing {
    /// [`OpaqueValue`](super::OpaqueValue) or [`TransactionalValue`](super::TransactionalValue).
    type Stored: Versioned;

    /// What is stored for this key.
    fn get(&mut self, key: &str) -> Result<Option<Self::Stored>, Error>;

    /// Stores these durably. Each must be written whole or not at all, but not all of them together.
    fn put(&mut self, entries: Vec<(String, Self::Stored)>) -> Result<(), Error>;

    /// The keys whose values carry this txid. It is asked once after opening, so a scan will do.
    /// A step's tasks may share a store, because all of them ask before any gets a row.
    fn keys_written_in(&mut self, txid: u64) -> Result<Vec<String>, Error>;
}

/// Gathers a batch's updates, and writes each key once, at the commit. Call its methods from those
/// of a [`State`](super::State).
///
/// It starts by undoing whatever a failed attempt wrote, so a key that the replay does not touch is
/// not counted again when its rows come in a later batch.
#[derive(Debug)]
pub struct MapState<B: Backing> {
    backing: B,
    max_keys: usize,
    txid: Option<u64>,
    open: BTreeMap<String, Open<B::Stored>>,
}

#[derive(Debug)]
struct Open<V> {
    stored: V,
    /// An earlier attempt has applied this batch, and that cannot be undone.
    is_settled: bool,
}

impl<B: Backing> MapState<B> {
    /// Holds the updates of up to `max_keys` keys in each batch.
    pub fn new(backing: B, max_keys: usize) -> Self {
        Self { backing, max_keys, txid: None, open: BTreeMap::new() }
    }

    /// Starts a batch.
    pub fn begin(&mut self, batch: BatchId) -> Result<(), Error> {
        if self.txid.replace(batch.txid).is_some() {
            return Ok(());
        }
        let mut undone = Vec::new();
        for key in self.backing.keys_written_in(batch.txid)? {
            if let Some(mut stored) = self.backing.get(&key)?
                && stored.undo()
            {
                undone.push((key, stored));
            }
        }
        self.write(undone)
    }

    /// Applies a row to a key's value, and gives the result. Gives `None`, and applies nothing, if
    /// the key would be one more than `max_keys`.
    pub fn update(
        &mut self,
        key: &str,
        apply: impl FnOnce(&mut <B::Stored as Versioned>::Value),
    ) -> Result<Option<&<B::Stored as Versioned>::Value>, Error> {
        if !self.open.contains_key(key) && self.open.len() < self.max_keys {
            let opened = self.load(key)?;
            self.open.insert(key.into(), opened);
        }
        Ok(self.open.get_mut(key).map(|Open { stored, is_settled }| {
            let value = stored.value_mut();
            if !*is_settled {
                apply(value);
            }
            &*value
        }))
    }

    /// Writes the batch's updates.
    pub fn commit(&mut self) -> Result<(), Error> {
        let open = core::mem::take(&mut self.open).into_iter();
        self.write(open.map(|(key, open)| (key, open.stored)).collect())
    }

    /// What the store holds for a key, without the open batch.
    pub fn get(&mut self, key: &str) -> Result<Option<B::Stored>, Error> {
        self.backing.get(key)
    }

    fn write(&mut self, entries: Vec<(String, B::Stored)>) -> Result<(), Error> {
        if entries.is_empty() { Ok(()) } else { self.backing.put(entries) }
    }

    fn load(&mut self, key: &str) -> Result<Open<B::Stored>, Error> {
        let txid = self.txid.ok_or_else(|| Error::fatal("`MapState::begin` was not called"))?;
        let Some(mut stored) = self.backing.get(key)? else {
            return Ok(Open { stored: Versioned::new(txid), is_settled: false });
        };
        let written = stored.txid();
        if written > txid {
            return Err(Error::mismatch(format_args!(
                "a stored value is from transaction {written}, and this is {txid}; \
                 bring back the engine's state folder, or empty the store"
            )));
        }
        if written < txid {
            stored.advance(txid);
        }
        Ok(Open { is_settled: written == txid && !stored.undo(), stored })
    }
}
