//! Each key's open windows, as a chain of panes in time order. This file lets rows in.
//!
//! A pane is a slice of the grid, or a whole session. A sliding window is two stacks within the
//! chain: each *front* pane holds itself and the front panes after it, and the key's *back*
//! accumulator holds the panes from there to the end of the last window that closed.

mod closing;
mod stored;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hint::black_box;
use core::ops::Range;

use super::keeper::Keeper;
use super::pool::{Chain, Id, Pool};
use super::{Kind, OUT_OF_ORDER, PanePlan, RowStore, Samples, TriggerPlan};
use crate::aggregate::Row;
use crate::keyed::Slot;
use crate::task::Output;

/// The stretch of the axis that a pane covers.
pub(super) type Pane = Range<i64>;

/// What is known of one key.
#[derive(Clone, Debug)]
pub(crate) struct Track {
    panes: Chain,
    /// The end of the next window to close, or `i64::MAX` if none is open.
    pub due: i64,
    pub newest: i64,
    /// A count window's rows so far, which are its axis.
    pub rows: i64,
    /// The first window that has not closed, or the end of the last session that has.
    closed: i64,
    /// Panes that start before these are in the front, or else in the back accumulator.
    front_until: i64,
    back_until: i64,
    /// The first pane that is in neither.
    ahead: Option<Id>,
}

impl Default for Track {
    fn default() -> Self {
        Self {
            panes: Chain::default(),
            due: i64::MAX,
            newest: i64::MIN,
            rows: 0,
            closed: i64::MIN,
            front_until: i64::MIN,
            back_until: i64::MIN,
            ahead: None,
        }
    }
}

impl Track {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.due != i64::MAX
    }
}

/// Why a row was not added. It has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Late,
    /// It needs a pane, which closing the key's oldest window may free.
    TooManyOpen,
    /// It needs a pane, and is itself the key's oldest.
    TooManyNewer,
    NoRoomToKeep,
    NoRoomToWait,
}

pub(crate) struct Panes {
    plan: PanePlan,
    rows_plan: Arc<TriggerPlan>,
    pool: Pool<Pane>,
    /// How much of the slack is in use.
    borrowed: u32,
    /// A spare accumulator, and then each slot's back accumulator.
    backs: Vec<u64>,
    samples: Samples,
    pub keeper: Keeper,
    /// Whether rows bring more than their accumulators.
    is_elaborate: bool,
    /// Whether a row only adds to the accumulator of the pane that holds its time.
    is_plain: bool,
    /// The pane whose rows are being restored.
    restoring: Option<Id>,
}

impl Panes {
    pub fn new(plan: &PanePlan, rows: &Arc<TriggerPlan>, store: Option<Arc<dyn RowStore>>) -> Self {
        let aggregates = &rows.aggregates;
        let width = aggregates.accumulator.shape.width();
        let is_elaborate = !(aggregates.series.is_empty() && aggregates.kept.is_empty());
        Self {
            plan: plan.clone(),
            rows_plan: rows.clone(),
            pool: Pool::new(plan.capacity, width),
            borrowed: 0,
            backs: Vec::with_capacity(plan.loose_accumulators() * width),
            samples: Samples::new(&aggregates.series, plan.max_keys, plan.waiting),
            keeper: Keeper::new(&plan.keeper, store),
            is_elaborate,
            is_plain: !is_elaborate && matches!(plan.kind, Kind::Time(_)),
            restoring: None,
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.plan.kind
    }

    pub fn open_panes(&self) -> usize {
        self.pool.len()
    }

    /// Whether the key has nothing open and nothing to carry over.
    pub fn is_vacant(&self, slot: Slot, track: &Track) -> bool {
        !(track.is_open() || self.samples.has_baseline(slot))
    }

    /// Where the slot's back accumulator is; nowhere unless windows slide.
    fn back(&self, slot: Slot) -> Range<usize> {
        let width = self.rows_plan.aggregates.accumulator.shape.width();
        let width = if self.plan.kind.slides() { width } else { 0 };
        (slot as usize + 1) * width..(slot as usize + 2) * width
    }

    /// Readies a slot for a new key, or frees what an old one had.
    pub fn clear(&mut self, slot: Slot, track: &mut Track) {
        self.reset(slot, track);
        self.samples.clear(slot);
    }

    /// Forgets a key's times, once its windows have closed.
    pub fn rewind(&mut self, slot: Slot, track: &mut Track) {
        self.reset(slot, track);
        self.samples.rewind(slot);
    }

    fn reset(&mut self, slot: Slot, track: &mut Track) {
        while let Some(head) = track.panes.head {
            self.remove(track, head);
        }
        *track = Track::default();
        let back = self.extend_to(slot);
        self.backs[back].fill(0);
    }

    /// Like [`Panes::back`], for a slot that may be used for the first time.
    fn extend_to(&mut self, slot: Slot) -> Range<usize> {
        let back = self.back(slot);
        self.backs.resize(self.backs.len().max(back.end), 0);
        back
    }

    /// Starts to bring the key's track and newest pane into the cache.
    #[inline(always)]
    pub fn preload(&self, track: &Track) {
        black_box(track.due);
        track.panes.tail.into_iter().for_each(|newest| self.pool.preload(newest));
    }

    /// Adds a row that has only to go into its key's newest pane, as most do, and says if it did.
    #[inline(always)]
    pub fn add_to_newest(&mut self, track: &mut Track, row: Row<'_>) -> bool {
        let Some(newest) = track.panes.tail.filter(|_| self.is_plain) else { return false };
        let pane = &self.pool[newest];
        let belongs = pane.contains(&row.time) && pane.start >= track.back_until;
        if belongs {
            let words = self.pool.change(&mut track.panes, newest);
            self.rows_plan.aggregates.accumulator.add(words, row);
        }
        belongs
    }

    /// Adds any row, once the key's windows up to `watermark` have closed. Counters and held values
    /// take it only if it is not before `in_order_from`.
    #[inline(always)]
    pub fn add(
        &mut self,
        (slot, track): (Slot, &mut Track),
        row: Row<'_>,
        (watermark, in_order_from): (i64, i64),
        out: &mut Output,
    ) -> Result<(), Refusal> {
        if self.is_elaborate {
            return self.add_elaborately(slot, track, row, (watermark, in_order_from), out);
        }
        self.accumulate(slot, track, row, watermark).map(|_| ())
    }

    #[inline(always)]
    fn accumulate(
        &mut self,
        slot: Slot,
        track: &mut Track,
        row: Row<'_>,
        watermark: i64,
    ) -> Result<Id, Refusal> {
        let pane = match self.plan.kind {
            Kind::Time(_) => self.pane_at(track, row.time, watermark)?,
            Kind::Count(..) => {
                let pane = self.pane_at(track, track.rows, track.rows)?;
                track.rows += 1;
                pane
            }
            Kind::Session(gap) => {
                self.session_at(slot, track, row.time..row.time.saturating_add(gap), watermark)?
            }
        };
        self.rows_plan.aggregates.accumulator.add(self.pool.change(&mut track.panes, pane), row);
        if self.pool[pane].start < track.back_until {
            self.add_straggler(slot, track, pane, row);
        }
        Ok(pane)
    }

    /// The row's pane is already part of other accumulators.
    #[cold]
    fn add_straggler(&mut self, slot: Slot, track: &mut Track, mut pane: Id, row: Row<'_>) {
        let (accumulator, back) = (&self.rows_plan.aggregates.accumulator, self.back(slot));
        if self.pool[pane].start >= track.front_until {
            return accumulator.add(&mut self.backs[back], row);
        }
        while let Some(previous) = self.pool.previous(pane) {
            pane = previous;
            accumulator.add(self.pool.change(&mut track.panes, pane), row);
        }
    }

    #[inline(never)]
    fn add_elaborately(
        &mut self,
        slot: Slot,
        track: &mut Track,
        row: Row<'_>,
        (watermark, in_order_from): (i64, i64),
        out: &mut Output,
    ) -> Result<(), Refusal> {
        let by_time = !matches!(self.plan.kind, Kind::Count(..));
        let is_sample = self.samples.is_sample(row);
        if is_sample && by_time {
            self.release(slot, track, watermark);
            if row.time > watermark && !self.samples.has_room() {
                return Err(Refusal::NoRoomToWait);
            }
        }
        if self.keeper.is_used() && self.keeper.rows.room() == 0 {
            return Err(Refusal::NoRoomToKeep);
        }
        let pane = self.accumulate(slot, track, row, watermark)?;
        if self.keeper.is_used() {
            self.keeper.push(pane, |words| self.rows_plan.aggregates.kept.write(words, row));
        }
        if is_sample && row.time < self.samples.settled(slot).max(in_order_from) {
            out.count(OUT_OF_ORDER, 1);
        } else if is_sample {
            self.samples.push(slot, row);
            if by_time {
                self.release(slot, track, watermark);
            } else {
                self.samples.release_all(slot, i64::MAX, self.pool.change(&mut track.panes, pane));
            }
        }
        Ok(())
    }

    /// A pane that exists is in a window that is open, so only a new one can be late.
    #[inline(always)]
    fn pane_at(&mut self, track: &mut Track, at: i64, watermark: i64) -> Result<Id, Refusal> {
        match self.pool.last_where(&track.panes, |pane| pane.start <= at) {
            Some(pane) if at < self.pool[pane].end => Ok(pane),
            previous => self.open_pane(track, previous, at, watermark),
        }
    }

    #[inline(never)]
    fn open_pane(
        &mut self,
        track: &mut Track,
        previous: Option<Id>,
        at: i64,
        watermark: i64,
    ) -> Result<Id, Refusal> {
        let grid = self.plan.kind.grid().ok_or(Refusal::Late)?;
        let first_open = grid.first_open(watermark).max(track.closed);
        if at < grid.start(first_open) {
            return Err(Refusal::Late);
        }
        let slice = grid.slice(at);
        let pane = self.insert_if_allowed(track, previous, slice)?;
        let next = self.pool.next(pane).filter(|next| self.pool[*next].start < track.front_until);
        if let Some(next) = next {
            let (own, suffix) = self.pool.change_from(&mut track.panes, pane, next);
            own.copy_from_slice(suffix);
        }
        // Windows that the watermark passed while they were empty stay closed.
        track.closed = first_open;
        if let Some(grid) = self.plan.kind.grid().filter(|_| previous.is_none()) {
            let first = if at == watermark { first_open } else { grid.first_open(at) };
            track.due = track.due.min(grid.end(first.max(first_open)));
        }
        Ok(pane)
    }

    /// The session that a row's `reach` makes, joins, or joins to the next.
    fn session_at(
        &mut self,
        slot: Slot,
        track: &mut Track,
        reach: Pane,
        watermark: i64,
    ) -> Result<Id, Refusal> {
        let previous = self.pool.last_where(&track.panes, |pane| pane.start <= reach.start);
        let inside = previous.filter(|pane| reach.start < self.pool[*pane].end);
        if inside.is_none() && (reach.start < track.closed || reach.end <= watermark) {
            return Err(Refusal::Late);
        }
        let next = previous.map_or(track.panes.head, |pane| self.pool.next(pane));
        let next = next.filter(|next| self.pool[*next].start < reach.end);
        let Some(pane) = inside.or(next) else {
            let pane = self.insert_if_allowed(track, previous, reach)?;
            self.find_due(slot, track);
            return Ok(pane);
        };
        let end = self.pool[next.unwrap_or(pane)].end.max(reach.end);
        self.pool[pane] = self.pool[pane].start.min(reach.start)..end;
        if let Some(next) = next {
            // Stored panes are known by their starts, and one of those is gone.
            self.pool.unstore(&mut track.panes);
            for other in self.pool.forwards(track.panes.head) {
                self.keeper.rewrite(other, (other == pane && pane != next).then_some(next));
            }
            if pane != next {
                let (own, later) = self.pool.change_from(&mut track.panes, pane, next);
                self.rows_plan.aggregates.accumulator.merge(own, later);
                self.remove(track, next);
            }
        }
        self.find_due(slot, track);
        Ok(pane)
    }

    fn insert_if_allowed(
        &mut self,
        track: &mut Track,
        previous: Option<Id>,
        pane: Pane,
    ) -> Result<Id, Refusal> {
        let PanePlan { assured, limit, slack, .. } = self.plan;
        let len = track.panes.len;
        let is_allowed = len < assured || (len < limit && self.borrowed < slack);
        let inserted = is_allowed.then(|| self.insert(track, previous, pane)).flatten();
        inserted.ok_or(if previous.is_some() {
            Refusal::TooManyOpen
        } else {
            Refusal::TooManyNewer
        })
    }

    #[inline]
    fn insert(&mut self, track: &mut Track, previous: Option<Id>, pane: Pane) -> Option<Id> {
        let start = pane.start;
        let id = self.pool.insert(&mut track.panes, previous, pane)?;
        self.borrowed += u32::from(track.panes.len > self.plan.assured);
        if start >= track.back_until && track.ahead.is_none_or(|old| start < self.pool[old].start) {
            track.ahead = Some(id);
        }
        Some(id)
    }

    #[inline]
    fn remove(&mut self, track: &mut Track, pane: Id) {
        if self.keeper.is_used() {
            self.keeper.clear(pane);
        }
        if track.ahead == Some(pane) {
            track.ahead = self.pool.next(pane);
        }
        self.borrowed -= u32::from(track.panes.len > self.plan.assured);
        self.pool.remove(&mut track.panes, pane);
    }

    pub fn has_store(&self) -> bool {
        self.keeper.store.is_some()
    }

    /// Whether moving rows to the store could make room to keep another.
    pub fn can_spill(&self) -> bool {
        self.has_store() && !self.keeper.store_is_full
    }

    /// Moves a key's rows to the store, and says whether any went.
    pub fn spill(&mut self, track: &mut Track) -> bool {
        let (mut at, mut spilled) = (track.panes.head, false);
        while let Some(pane) = at {
            if self.keeper.spill(pane) {
                self.pool.change(&mut track.panes, pane);
                spilled = true;
            }
            at = self.pool.next(pane);
        }
        spilled
    }
}
