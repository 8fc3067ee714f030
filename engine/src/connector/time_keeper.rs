//! A source's clocks: arrival time, the time it spent listening, and its watermark.

use core::time::Duration;

use super::positions::SourceClock;
use super::stamps::{Stamps, TimeRules};
use crate::Time;
use crate::time::{Progress, nanos};

/// Arrival time stands still through a step back of up to this, and starts again after a larger.
const SMALL_STEP: Duration = Duration::from_secs(60);

/// The clocks, read once for each chunk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clocks {
    pub now: Duration,
    pub wall: Time,
    pub trusted: bool,
    /// How much of the time since the last reading was spent connected, caught up and unblocked.
    pub listened: Duration,
}

#[derive(Debug)]
pub(super) struct TimeKeeper {
    rules: TimeRules,
    pub stamps: Stamps,
    now: Duration,
    pub listened: Duration,
    /// No watermark passes this.
    wall_ceiling: Time,
    by_clock: bool,
    /// The value of `listened` up to which an idle watermark has been moved on.
    drifted: Duration,
}

impl TimeKeeper {
    pub fn new(rules: TimeRules, live: bool, stored: SourceClock) -> Self {
        let stamps = Stamps {
            not_before: rules.not_before,
            not_after: Time::MAX,
            pace: Time::MAX,
            held_back: None,
            arrival: stored.arrival,
            live,
            saw_own: false,
            saw_arrival: false,
            newest: Time::MIN,
            ceiling: Time::MAX,
            lateness_nanos: nanos(rules.lateness),
            watermark: stored.watermark,
        };
        let (zero, by_clock) = (Duration::ZERO, stored.by_clock);
        Self {
            rules,
            stamps,
            now: zero,
            listened: zero,
            wall_ceiling: Time::MAX,
            by_clock,
            drifted: zero,
        }
    }

    pub fn stored(&self) -> SourceClock {
        let Stamps { watermark, arrival, .. } = self.stamps;
        SourceClock { watermark, arrival, by_clock: self.by_clock }
    }

    /// Says whether event time starts again, because it follows a clock that stepped far back.
    pub fn read_clocks(&mut self, clocks: Clocks) -> bool {
        let Clocks { now, wall, trusted, listened } = clocks;
        self.now = now;
        self.listened += listened;
        let max_ahead = self.rules.max_ahead.filter(|_| trusted);
        self.stamps.not_after = max_ahead.map_or(Time::MAX, |ahead| wall.saturating_add(ahead));
        let stepped_back = self.stamps.arrival.since(wall) > SMALL_STEP;
        self.stamps.arrival = if stepped_back { wall } else { self.stamps.arrival.max(wall) };
        self.wall_ceiling =
            if trusted && self.stamps.live { self.stamps.arrival } else { Time::MAX };
        let rewound = stepped_back && self.by_clock;
        if rewound {
            self.stamps.watermark = Time::MIN;
        }
        rewound
    }

    /// Sets up `stamps` for one partition. `others` is how far the slowest other one has come.
    pub fn begin_partition(&mut self, newest: Time, others: Time, pace: Time) {
        let ceiling = if self.by_clock { Time::MAX } else { others.min(self.wall_ceiling) };
        self.stamps = Stamps { newest, ceiling, pace, held_back: None, ..self.stamps };
    }

    /// The value of `listened` at which a partition last heard at `heard` is idle.
    pub fn idle_at(&self, heard: Duration) -> Duration {
        let idle = self.rules.idle.filter(|_| self.stamps.live);
        idle.map_or(Duration::MAX, |idle| heard.saturating_add(idle))
    }

    /// Moves the watermark to where the partitions have `reached`. If they have all been idle since
    /// some value of `listened`, it goes on from there by the monotonic clock.
    pub fn advance(&mut self, reached: Time, idle_since: Option<Duration>) -> Progress {
        let Stamps { saw_own, saw_arrival, arrival, .. } = self.stamps;
        self.by_clock = !saw_own && (saw_arrival || self.by_clock);
        let reached = if self.by_clock { arrival } else { reached.min(self.wall_ceiling) };
        let mut watermark = self.stamps.watermark.max(reached.saturating_sub(self.rules.lateness));
        if let Some(since) = idle_since.filter(|_| !self.by_clock && watermark != Time::MIN) {
            let drift = self.listened.saturating_sub(since.max(self.drifted));
            let ceiling = self.wall_ceiling.saturating_sub(self.rules.lateness);
            watermark = watermark.max(watermark.saturating_add(drift).min(ceiling));
            self.drifted = self.listened;
        }
        self.stamps.watermark = watermark;
        Progress {
            watermark,
            arrival,
            now: self.now,
            listened: self.listened,
            by_clock: self.by_clock,
            idle: idle_since.is_some() && !self.by_clock,
            ..Progress::START
        }
    }
}
