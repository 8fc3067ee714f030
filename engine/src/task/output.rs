//! What a task gives back from a call.

use alloc::vec::Vec;

use crate::reject::Rejects;
use crate::tuple::Chunk;
use crate::{Time, Value};

/// Whether a call finished its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Flow {
    Done,
    /// An output is full. Call again, with the same arguments, once it is sent.
    More,
}

/// Where one call leaves its results.
#[derive(Debug)]
pub(crate) struct Output {
    /// A call that ends `execute` always leaves a chunk, if only to pass the progress on.
    pub chunk: Option<Chunk>,
    pub rejects: Rejects,
    pub events: Vec<(Event, u64)>,
}

/// Something worth counting that is no rejection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub name: &'static str,
    /// The cause and the cure, for the log. Without one the event is only counted.
    pub warning: Option<&'static str>,
}

impl Output {
    pub fn new(rejects: Rejects) -> Self {
        Self { chunk: None, rejects, events: Vec::with_capacity(4) }
    }

    /// For work that repeats what was already counted.
    pub fn uncounted() -> Self {
        Self { chunk: None, rejects: Rejects::default(), events: Vec::new() }
    }

    pub fn send(&mut self, chunk: Chunk) {
        debug_assert!(self.chunk.is_none(), "one call sends one chunk");
        self.chunk = Some(chunk);
    }

    pub fn count(&mut self, event: Event, times: u64) {
        match self.events.iter_mut().find(|(known, _)| known.name == event.name) {
            Some((_, count)) => *count += times,
            None => self.events.push((event, times)),
        }
    }
}

/// A processor's fill, for status and metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Gauges {
    pub keys: usize,
    pub open_windows: usize,
    pub watermark: Option<Time>,
}

/// Takes one row of a query's answer, and says whether it wants another.
pub(crate) type Answer<'a> = &'a mut dyn FnMut(&[Value<'_>]) -> bool;
