//! `dedupe`: lets the first row of each key through.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::append::Appender;
use super::by_key::{ByKeyPlan, Logic, require_positive};
use super::roster::{Moment, Roster, State};
use super::{Plan, Step, StepPlan};
use crate::keyed::{Clock, KeyReader, Keys};
use crate::task::{Edge, Event, Flow, Output, Site};
use crate::tuple::{AppendCollector, Chunk, OperationOutputFactory};
use crate::{BuildError, Error, Time};

const FREED_EARLY: Event = Event {
    name: "freed_early",
    warning: Some("a key was freed early, so a repeat may get through; raise `max_keys`"),
};

/// Lets the first row of each key through, and drops its repeats for a while.
///
/// With no place left, the oldest key is freed early, and that is counted.
#[derive(Clone, Debug)]
pub struct Dedupe {
    keys: Keys,
    within: Duration,
}

impl Dedupe {
    /// A row repeats another of the same key if their times are less than `within` apart.
    pub fn new(keys: Keys, within: Duration) -> Self {
        Self { keys, within }
    }
}

impl From<Dedupe> for Step {
    fn from(step: Dedupe) -> Self {
        Self::new(step)
    }
}

impl Plan for Dedupe {
    fn plan(self: Box<Self>, input: &Edge, site: &Site<'_>) -> Result<StepPlan, BuildError> {
        require_positive("within", self.within)?;
        let keys = self.keys.plan(input)?;
        let (within, clock, rows) = (self.within, keys.clock, site.chunk_rows);
        let factory = OperationOutputFactory::new(&input.view, &[])?;
        let plan = ByKeyPlan {
            kind: "dedupe",
            keys,
            meaning: String::new(),
            kept: Vec::new(),
            state_bytes: 20,
            memory_bytes: AppendCollector::memory_bytes(&factory, rows),
            output: input.clone(),
        };
        Ok(plan.build(move |_| Deduping {
            appender: Appender::new(&factory, rows),
            within,
            clock,
            passed: 0,
        }))
    }
}

/// The row that was let through.
#[derive(Debug, Default, Serialize, Deserialize)]
struct First {
    time: Time,
    /// Age goes by arrival, so that no key outstays the others with a stamp from the future.
    turn: i64,
}

impl State for First {
    const IS_ORDERED: bool = true;

    fn due(&self) -> Option<i64> {
        Some(self.turn)
    }
}

struct Deduping {
    appender: Appender,
    within: Duration,
    clock: Clock,
    /// The last turn given out.
    passed: i64,
}

impl Logic for Deduping {
    type State = First;

    fn execute(
        &mut self,
        input: &Chunk,
        mut keys: KeyReader<'_>,
        roster: &mut Roster<First>,
        out: &mut Output,
    ) -> Result<Flow, Error> {
        let moment = Moment::reader(input);
        let is_over = |first: &First, now: Time| now.since(first.time) >= self.within;
        Ok(self.appender.run(input, out, |row, rows, out| {
            let (key, moment) = (keys.key(row), moment(row));
            let new = First { time: moment.time, turn: self.passed + 1 };
            if let Some(slot) = roster.recall(key, moment) {
                let first = roster.state(slot);
                // Far before counts as well, or one stamp from the future would silence the key.
                let is_apart = is_over(first, new.time) || is_over(&new, first.time);
                if !(is_apart || self.clock == Clock::Stream && is_over(first, moment.watermark)) {
                    return Flow::Done;
                }
                roster.set(slot, new);
            } else {
                if let Some((_, oldest)) = roster.first_due().filter(|_| roster.room() == 0) {
                    if !is_over(roster.state(oldest), moment.time.max(moment.watermark)) {
                        out.count(FREED_EARLY, 1);
                    }
                    roster.remove(oldest);
                }
                roster.insert(key, new, moment);
            }
            self.passed += 1;
            rows.emit(row);
            Flow::Done
        }))
    }

    fn restored(&mut self, roster: &mut Roster<First>) -> Result<(), Error> {
        self.passed = roster.slots().map(|slot| roster.state(slot).turn).max().unwrap_or(0);
        Ok(())
    }
}
