//! The state of a program's own steps.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tine_engine::step::{
    Backing, Collector, Keys, MapState, OpaqueValue, Persist, State, Stateful,
};
use tine_engine::{BatchId, Error, Field, Tuple, Type, Value};

use crate::feed::DEVICES;

pub fn running_sum(keys: Keys) -> Stateful<i64> {
    Stateful::new(keys, [Field::new("sum", Type::Int)], |sum, row, out| {
        *sum += row.field("counter").as_int().unwrap();
        out.emit(&[Value::Int(*sum)]);
        Ok(())
    })
}

/// Outlasts the engine's starts. Now and then it breaks off in the middle of a write.
#[derive(Clone, Default)]
pub struct Database(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    counts: BTreeMap<String, OpaqueValue<i64>>,
    writes: u32,
}

impl Database {
    /// Gives each row's device, and how many rows that has had.
    pub fn counting(&self) -> Persist<Counting> {
        let database = self.clone();
        let fields = [Field::text("device", 8), Field::new("count", Type::Int)];
        Persist::new(fields, move |_| Ok(Counting(MapState::new(database.clone(), DEVICES.len()))))
    }
}

impl Backing for Database {
    type Stored = OpaqueValue<i64>;

    fn get(&mut self, key: &str) -> Result<Option<Self::Stored>, Error> {
        Ok(self.0.lock().unwrap().counts.get(key).cloned())
    }

    fn put(&mut self, entries: Vec<(String, Self::Stored)>) -> Result<(), Error> {
        let Tables { counts, writes } = &mut *self.0.lock().unwrap();
        *writes += 1;
        let breaks_off = *writes % 13 == 0;
        let written = if breaks_off { entries.len() / 2 } else { entries.len() };
        counts.extend(entries.into_iter().take(written));
        if breaks_off { Err(Error::fail_batch("a simulated lost connection")) } else { Ok(()) }
    }

    fn keys_written_in(&mut self, txid: u64) -> Result<Vec<String>, Error> {
        let counts = &self.0.lock().unwrap().counts;
        Ok(counts.iter().filter(|(_, it)| it.txid == txid).map(|(key, _)| key.clone()).collect())
    }
}

pub struct Counting(MapState<Database>);

impl State for Counting {
    fn begin(&mut self, batch: BatchId) -> Result<(), Error> {
        self.0.begin(batch)
    }

    fn update(&mut self, row: Tuple<'_>, out: &mut Collector) -> Result<(), Error> {
        let device = row.field("device").as_text().unwrap();
        let count = self.0.update(device, |count| *count += 1)?;
        out.emit(&[device.into(), count.copied().into()]);
        Ok(())
    }

    fn commit(&mut self, _: BatchId) -> Result<(), Error> {
        self.0.commit()
    }
}
