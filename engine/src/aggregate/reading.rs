//! From accumulators and kept rows to the values of aggregates.

use alloc::vec;
use alloc::vec::Vec;

use super::folding::Inputs;
use super::kept::{Collect, Median};
use super::series::{Held, Steps};
use super::shape::from_sortable;
use super::sums::{FloatSum, IntSum, Moments};
use super::{Aggregates, Cell, Custom, Results, Scan, distinct, quantiles};
use crate::task::{Event, Output};
use crate::{Type, Value};

const TOO_LONG: Event = Event {
    name: "collect_too_long",
    warning: Some(
        "a `collect` was too long and is null; allow more bytes, as in `collect(x, 100000)`",
    ),
};
const UNREADABLE: Event = Event {
    name: "rows_unreadable",
    warning: Some("a window's stored rows are damaged, so what needs them is null; check the disk"),
};
const CUSTOM_LOST: Event = Event {
    name: "aggregator_overflowed",
    warning: Some(
        "an aggregator's state or results did not fit; check its `state_bytes`, `max_results` \
         and output fields",
    ),
};

/// How to get one value. A leading number is the first word of a part.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reading {
    Count(usize),
    Sum(usize, Type),
    Average(usize, Type),
    Variance(usize),
    Deviation(usize),
    Extreme(usize, Type, u64),
    Picked(Cell),
    Quantile(usize, f64),
    Distinct(usize),
    Rate(usize, Type),
    TimeAverage(usize),
    Integral(usize),
    Median(Cell, Type),
    Collect { cell: Cell, time: usize, max_bytes: usize },
}

/// An aggregator written in Rust, and where its input is.
#[derive(Clone, Debug)]
pub(super) struct CustomReading {
    pub custom: Custom,
    /// Its state's words, unless it works from kept rows.
    pub state: Option<core::ops::Range<usize>>,
    pub kept: Vec<Cell>,
    /// The layout of one row of results.
    pub cells: Vec<Cell>,
    pub width: usize,
}

#[derive(Debug)]
struct Completed {
    words: Vec<u64>,
    rows: usize,
}

/// The room that reading takes.
#[derive(Debug)]
pub(crate) struct Reader {
    median: Median,
    collect: Collect,
    completed: Vec<Completed>,
}

impl Aggregates {
    fn has_median(&self) -> bool {
        self.readings.iter().any(|reading| matches!(reading, Reading::Median(..)))
    }

    fn collect_bytes(&self) -> usize {
        let bytes = |reading: &Reading| match reading {
            Reading::Collect { max_bytes, .. } => *max_bytes,
            _ => 0,
        };
        self.readings.iter().map(bytes).max().unwrap_or(0)
    }
}

impl CustomReading {
    fn words(&self) -> usize {
        self.width * self.custom.max_results
    }
}

impl Reader {
    pub fn new(aggregates: &Aggregates) -> Self {
        let completed =
            |custom: &CustomReading| Completed { words: vec![0; custom.words()], rows: 0 };
        Self {
            median: if aggregates.has_median() { Median::new() } else { Median::default() },
            collect: Collect::new(aggregates.collect_bytes()),
            completed: aggregates.customs.iter().map(completed).collect(),
        }
    }

    pub fn memory_bytes(aggregates: &Aggregates) -> u64 {
        let median = if aggregates.has_median() { Median::WORDS } else { 0 };
        let words = aggregates.customs.iter().map(CustomReading::words).sum::<usize>() + median;
        8 * words as u64 + Collect::memory_bytes(aggregates.collect_bytes())
    }

    /// Gives `put` the value of each built-in aggregate, in order.
    #[inline(always)]
    pub fn read(
        &mut self,
        aggregates: &Aggregates,
        words: &[u64],
        scan: Scan<'_>,
        out: &mut Output,
        mut put: impl FnMut(Value<'_>),
    ) {
        for reading in &aggregates.readings {
            put(self.value(*reading, words, scan).unwrap_or_else(|event| {
                out.count(event, 1);
                Value::Null
            }));
        }
    }

    #[inline(always)]
    fn value<'a>(
        &'a mut self,
        reading: Reading,
        words: &'a [u64],
        scan: Scan<'_>,
    ) -> Result<Value<'a>, Event> {
        let average = |sum: Option<f64>, at: usize| sum.map(|sum| sum / words[at] as f64).into();
        Ok(match reading {
            Reading::Count(at) => Value::Int(words[at] as i64),
            Reading::Sum(at, Type::Int) => IntSum::value(&words[at..]),
            Reading::Sum(at, _) => FloatSum::get(&words[at..]).into(),
            Reading::Average(at, Type::Int) => {
                average(IntSum::get(&words[at..]).map(|sum| sum as f64), at)
            }
            Reading::Average(at, _) => average(FloatSum::get(&words[at..]), at),
            Reading::Variance(at) => Moments::variance(&words[at..]).into(),
            Reading::Deviation(at) => Moments::variance(&words[at..]).map(libm::sqrt).into(),
            Reading::Extreme(at, ..) if words[at] == 0 => Value::Null,
            Reading::Extreme(at, ty, flip) => from_sortable(ty, words[at + 1] ^ flip),
            Reading::Picked(cell) => cell.get(words),
            Reading::Quantile(at, fraction) => quantiles::quantile(&words[at..], fraction).into(),
            Reading::Distinct(at) => distinct::count(&words[at..]).into(),
            Reading::Rate(at, ty) => Steps::rate(ty, &words[at..]).into(),
            Reading::TimeAverage(at) => Held::average(&words[at..]).into(),
            Reading::Integral(at) => Held::integral(&words[at..]).into(),
            Reading::Median(cell, ty) => self.median.of(cell, ty, scan).ok_or(UNREADABLE)?.into(),
            Reading::Collect { cell, time, max_bytes } => {
                let array = self.collect.of(cell, time, max_bytes, scan).ok_or(UNREADABLE)?;
                array.ok_or(TOO_LONG)?.into()
            }
        })
    }

    /// Runs the aggregators written in Rust to their end, and says how many rows they make.
    pub fn complete(
        &mut self,
        aggregates: &Aggregates,
        words: &[u64],
        scan: Scan<'_>,
        out: &mut Output,
    ) -> usize {
        for (reading, completed) in aggregates.customs.iter().zip(&mut self.completed) {
            let rows = completed.words.chunks_exact_mut(reading.width);
            let mut results = Results { cells: &reading.cells, rows, len: 0, lost: false };
            let mut kept = |visit: &mut dyn FnMut(&[Value<'_>])| {
                let input = &mut |row: &[u64]| {
                    visit(&reading.kept.iter().map(|cell| cell.get(row)).collect::<Inputs<'_>>());
                };
                reading.state.is_some() || scan(input)
            };
            let state = reading.state.clone().map_or(&[0][..], |state| &words[state]);
            if !reading.custom.logic.complete(state, &mut kept, &mut results) {
                results.emit(&[]);
                out.count(if reading.state.is_some() { CUSTOM_LOST } else { UNREADABLE }, 1);
            } else if results.lost {
                out.count(CUSTOM_LOST, 1);
            }
            completed.rows = results.len;
        }
        self.completed.iter().map(|completed| completed.rows).product()
    }

    /// The values of one of the rows that [`Reader::complete`] made.
    pub fn combination<'a>(
        &'a self,
        aggregates: &'a Aggregates,
        index: usize,
    ) -> impl Iterator<Item = Value<'a>> {
        let mut faster: usize = self.completed.iter().map(|completed| completed.rows).product();
        aggregates.customs.iter().zip(&self.completed).flat_map(move |(reading, completed)| {
            faster /= completed.rows;
            let row = &completed.words[index / faster % completed.rows * reading.width..];
            reading.cells.iter().map(move |cell| cell.get(row))
        })
    }
}
