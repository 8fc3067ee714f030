//! Joins streams by field name into a fresh view. It also gathers a parallel step's tasks, and
//! copies a view that has run out of room for delegates.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use super::{Processor, StepPlan};
use crate::task::{Edge, Flow, Output};
use crate::time::{Progress, Timing};
use crate::tuple::{Chunk, FreshCollector, FreshOutputFactory, ProjectionFactory, TIME};
use crate::{BuildError, Error, Field, Time, Type};

#[derive(Clone, Debug)]
struct Lane {
    /// Pairs of an input field and the field it is copied to.
    copies: Vec<(usize, usize)>,
    live: bool,
    progress: Progress,
}

/// Each input is one lane for each of the tasks that send it.
pub(crate) fn plan(inputs: &[(&Edge, usize)], chunk_rows: usize) -> Result<StepPlan, BuildError> {
    let shown = union(inputs)?;
    let stored: Vec<_> = shown.iter().filter(|field| field.name != TIME).cloned().collect();
    let factory = FreshOutputFactory::new(&stored)?;
    let names = shown.iter().map(|field| (field.name.as_str(), field.name.as_str()));
    let projection = ProjectionFactory::new(&factory.view, names)?;

    let mut lanes = Vec::new();
    for (input, tasks) in inputs {
        let from = stored.iter().map(|field| input.view.schema().index_of(&field.name));
        let copies = from.enumerate().filter_map(|(to, from)| Some((from?, to))).collect();
        let lane = Lane { copies, live: input.timing.live, progress: Progress::START };
        lanes.extend(core::iter::repeat_n(lane, *tasks));
    }
    let output = Edge {
        view: projection.view.clone(),
        timing: inputs
            .iter()
            .map(|(input, _)| input.timing.clone())
            .reduce(either)
            .unwrap_or_default(),
        burst_rows: inputs.iter().map(|(input, _)| input.burst_rows).fold(0, u64::saturating_add),
    };
    let memory_bytes = FreshCollector::memory_bytes(&factory, chunk_rows)
        + (lanes.len() * (size_of::<Lane>() + 16 * stored.len())) as u64;
    Ok(StepPlan::new("merge", output, memory_bytes, move |_| {
        Ok(Box::new(Merge {
            collector: FreshCollector::new(&factory, chunk_rows),
            projection: projection.clone(),
            lanes: lanes.clone(),
            next_row: 0,
        }))
    }))
}

/// Every input's fields in order of appearance. An `int` that meets a `float` becomes one.
fn union(inputs: &[(&Edge, usize)]) -> Result<Vec<Field>, BuildError> {
    let mut fields: Vec<Field> = Vec::new();
    for field in inputs.iter().flat_map(|(input, _)| input.view.fields()) {
        let Some(known) = fields.iter_mut().find(|known| known.name == field.name) else {
            fields.push(field.clone());
            continue;
        };
        match (known.ty, field.ty) {
            (one, other) if one == other => known.max_bytes = known.max_bytes.max(field.max_bytes),
            (Type::Int, Type::Float) | (Type::Float, Type::Int) => known.ty = Type::Float,
            (one, other) => {
                let cause =
                    format!("`{}` is {one} in one input and {other} in another", field.name);
                let cure = "cast or rename it on one side, with an `each` step";
                return Err(BuildError::new(cause).key("from").help(cure));
            }
        }
    }
    Ok(fields)
}

/// What can be said of a row that comes from one stream or the other.
fn either(one: Timing, other: Timing) -> Timing {
    let idles = [&one, &other].map(|timing| timing.live.then_some(timing.idle));
    let ordered_by = match (one.ordered_by, other.ordered_by) {
        (Some(one), Some(other)) => Some([one, other].concat()),
        (one, other) => one.or(other),
    };
    Timing {
        live: one.live || other.live,
        lateness: one.lateness.max(other.lateness),
        idle: idles.into_iter().flatten().reduce(|one, other| Some(one?.max(other?))).flatten(),
        ordered_by,
    }
}

struct Merge {
    collector: FreshCollector,
    projection: ProjectionFactory,
    lanes: Vec<Lane>,
    next_row: usize,
}

impl Merge {
    /// The watermark of the slowest lane that is neither idle nor ended.
    fn slowest(&self, except: Option<usize>) -> Option<Time> {
        let others = self.lanes.iter().enumerate().filter(|(lane, _)| Some(*lane) != except);
        let active = others.map(|(_, lane)| lane.progress).filter(|lane| !lane.ended && !lane.idle);
        active.map(|lane| lane.watermark).min()
    }

    fn progress(&self, rewound: bool) -> Progress {
        let all = || self.lanes.iter().map(|lane| lane.progress);
        let open = || all().filter(|lane| !lane.ended);
        let listeners = self.lanes.iter().filter(|lane| lane.live && !lane.progress.ended);
        let ended = open().next().is_none();
        let slowest = self.slowest(None);
        Progress {
            watermark: slowest.or(all().map(|lane| lane.watermark).max()).unwrap_or(Time::MIN),
            arrival: all().map(|lane| lane.arrival).max().unwrap_or(Time::MIN),
            now: all().map(|lane| lane.now).max().unwrap_or_default(),
            listened: (listeners.map(|lane| lane.progress.listened).min())
                .or(all().map(|lane| lane.listened).max())
                .unwrap_or(Duration::ZERO),
            by_clock: !ended && open().all(|lane| lane.by_clock),
            caught_up: open().all(|lane| lane.caught_up),
            idle: !ended && slowest.is_none(),
            rewound,
            ended,
        }
    }
}

impl Processor for Merge {
    fn execute(&mut self, input: &Chunk, lane: usize, out: &mut Output) -> Result<Flow, Error> {
        let others = self.slowest(Some(lane)).unwrap_or(Time::MAX);
        let (times, watermarks) = (input.times(), input.watermarks());
        let mut rows = self.collector.rows();
        while self.next_row < input.len() && !rows.is_full() {
            let row = input.tuple(self.next_row);
            self.lanes[lane].copies.iter().for_each(|(from, to)| rows.put(*to, row.get(*from)));
            rows.emit(times.time(self.next_row), watermarks.time(self.next_row).min(others));
            self.next_row += 1;
        }
        let progress = input.progress_at(self.next_row);
        self.lanes[lane].progress = progress;
        if progress.rewound {
            // The other lanes of this clock are about to follow; their old watermarks must not count.
            let same_clock = self.lanes.iter_mut().filter(|lane| lane.progress.by_clock);
            same_clock.for_each(|lane| lane.progress.watermark = Time::MIN);
        }
        let progress = self.progress(progress.rewound);
        out.send(self.projection.create(self.collector.take(progress)));
        if self.next_row < input.len() {
            return Ok(Flow::More);
        }
        self.next_row = 0;
        Ok(Flow::Done)
    }
}
