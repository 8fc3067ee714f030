//! Sources with their position types hidden, so that one actor serves them all.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::Positions;
use super::source::{Collector, Coordinator, Emitter, Flow, Partition, Source};
use crate::batch::{decode, encode};
use crate::{BatchId, BoxFuture, Context, Error};

type Opened = (Box<dyn Coordinator>, Box<dyn AnyEmitter>);

pub(crate) trait AnySource {
    fn open(&self, context: &Context, stored: &Positions) -> Result<Opened, Error>;
}

/// An emitter and its live positions, each known by its index in [`Positions`].
pub(crate) trait AnyEmitter {
    fn owns(&self, partition: &Partition) -> bool;
    fn add_partition(&mut self);
    fn swap_remove_partition(&mut self, index: usize);
    fn emit(
        &mut self,
        batch: BatchId,
        index: usize,
        partition: &Partition,
        out: &mut Collector<'_>,
    ) -> Result<Flow, Error>;
    /// Replaces `bytes` with the position, and says whether there is one.
    fn position(&self, index: usize, bytes: &mut Vec<u8>) -> Result<bool, Error>;
    fn commit(&mut self, batch: BatchId);
    fn success(&mut self, batch: BatchId);
    fn extent(&self) -> Option<(u64, u64)>;
    fn close(&mut self) -> BoxFuture<'_, ()>;
}

struct Positioned<S: Source> {
    emitter: S::Emitter,
    positions: Vec<Option<S::Position>>,
}

impl<S: Source> AnySource for S {
    fn open(&self, context: &Context, stored: &Positions) -> Result<Opened, Error> {
        let decoded =
            stored.iter().map(|(partition, bytes)| Ok((partition.clone(), decode(bytes)?)));
        let decoded = decoded.collect::<Result<Vec<_>, Error>>()?;
        let (coordinator, emitter) = Source::open(self, context, &decoded)?;
        let positions = decoded.into_iter().map(|(_, position)| Some(position)).collect();
        Ok((Box::new(coordinator), Box::new(Positioned::<S> { emitter, positions })))
    }
}

impl<S: Source> AnyEmitter for Positioned<S> {
    fn owns(&self, partition: &Partition) -> bool {
        self.emitter.owns(partition)
    }

    fn add_partition(&mut self) {
        self.positions.push(None);
    }

    fn swap_remove_partition(&mut self, index: usize) {
        self.positions.swap_remove(index);
    }

    fn emit(
        &mut self,
        batch: BatchId,
        index: usize,
        partition: &Partition,
        out: &mut Collector<'_>,
    ) -> Result<Flow, Error> {
        self.emitter.emit(batch, partition, &mut self.positions[index], out)
    }

    fn position(&self, index: usize, bytes: &mut Vec<u8>) -> Result<bool, Error> {
        let Some(position) = &self.positions[index] else { return Ok(false) };
        encode(position, bytes).map(|()| true)
    }

    fn commit(&mut self, batch: BatchId) {
        self.emitter.commit(batch);
    }

    fn success(&mut self, batch: BatchId) {
        self.emitter.success(batch);
    }

    fn extent(&self) -> Option<(u64, u64)> {
        self.emitter.extent()
    }

    fn close(&mut self) -> BoxFuture<'_, ()> {
        self.emitter.close()
    }
}
