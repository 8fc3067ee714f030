//! Sends a node's chunks to the nodes that read them.

use std::sync::Arc;
use std::time::Duration;

use actix::Recipient;
use actix::prelude::RecipientRequest;

use super::message::Rows;
use super::signals::Signals;
use crate::keyed::{KeyCodec, task_of};
use crate::processor::StepPlan;
use crate::task::Output;
use crate::time::Progress;
use crate::tuple::{AppendCollector, Chunk, MAX_DELEGATES, OperationOutputFactory};

/// Shares a chunk among a step's tasks by key, and copies no value.
pub(super) struct Router {
    codec: KeyCodec,
    shares: Vec<AppendCollector>,
    tasks: Vec<u8>,
    key: Vec<u8>,
}

/// What a [`Router`] takes for each task.
pub(crate) fn router_bytes(step: &StepPlan, chunk_rows: usize) -> u64 {
    let key = step.keys.as_ref().map_or(0, |keys| keys.codec.max_bytes());
    (chunk_rows * (2 * MAX_DELEGATES + 3) + key) as u64
}

impl Router {
    pub fn new(
        codec: KeyCodec,
        tasks: usize,
        same_view: &OperationOutputFactory,
        rows: usize,
    ) -> Self {
        Self {
            shares: (0..tasks).map(|_| AppendCollector::new(same_view, rows)).collect(),
            tasks: Vec::with_capacity(rows),
            key: Vec::with_capacity(codec.max_bytes()),
            codec,
        }
    }

    fn shares(&mut self, chunk: &Chunk) -> impl Iterator<Item = Chunk> {
        let (mut keys, count) = (self.codec.reader(chunk, &mut self.key), self.shares.len());
        self.tasks.clear();
        self.tasks.extend((0..chunk.len()).map(|row| task_of(keys.key(row), count) as u8));
        self.shares.iter_mut().zip(0..).map(|(share, task)| {
            let mut rows = share.rows();
            let own = self.tasks.iter().enumerate().filter(|(_, owner)| **owner == task);
            own.for_each(|(row, _)| rows.emit(row));
            share.take(chunk, chunk.len())
        })
    }
}

/// The way to one reader.
pub(super) struct Link {
    pub tasks: Vec<Recipient<Rows>>,
    pub router: Option<Router>,
    pub lane: usize,
}

/// One of a node's two outputs.
pub(super) struct Outlet {
    signals: Arc<Signals>,
    links: Vec<Link>,
    row_by_row: bool,
    unanswered: Vec<RecipientRequest<Rows>>,
    sent: Option<Progress>,
    wake_in: Option<Duration>,
}

impl Outlet {
    pub fn new(signals: Arc<Signals>, links: Vec<Link>, row_by_row: bool) -> Self {
        Self { signals, links, row_by_row, unanswered: Vec::new(), sent: None, wake_in: None }
    }

    /// Returns while the last reader may still be at work.
    pub async fn send(&mut self, chunk: Chunk) {
        let is_news = self.sent.replace(chunk.progress) != Some(chunk.progress);
        if self.row_by_row && chunk.len() > 1 {
            for row in 0..chunk.len() {
                self.send_to_each(&chunk.slice(row..row + 1)).await;
            }
        } else if is_news || !chunk.is_empty() {
            self.send_to_each(&chunk).await;
        } else {
            self.wait().await;
        }
    }

    async fn send_to_each(&mut self, chunk: &Chunk) {
        for index in 0..self.links.len() {
            self.wait().await;
            if index == 0 {
                self.wake_in = None;
            }
            let Link { tasks, router, lane } = &mut self.links[index];
            let send =
                |(task, chunk): (&Recipient<Rows>, Chunk)| task.send(Rows { chunk, lane: *lane });
            match router {
                Some(router) => {
                    self.unanswered.extend(tasks.iter().zip(router.shares(chunk)).map(send))
                }
                None => self.unanswered.push(send((&tasks[0], chunk.clone()))),
            }
        }
    }

    /// Waits until all that was sent has been let go.
    pub async fn wait(&mut self) {
        while let Some(request) = self.unanswered.pop() {
            let wake_in = self.signals.answer(request.await).flatten();
            self.wake_in = sooner(self.wake_in, wake_in);
        }
    }
}

pub(super) struct Outlets {
    pub rows: Outlet,
    pub rejected: Outlet,
}

impl Outlets {
    /// Sends what a call left in `out`, and waits for the readers. Rejections carry `progress`.
    pub async fn flush(&mut self, out: &mut Output, progress: Progress) {
        if let Some(chunk) = out.chunk.take() {
            self.rows.send(chunk).await;
            self.rows.wait().await;
        }
        self.flush_rejections(out, progress).await;
    }

    pub async fn flush_rejections(&mut self, out: &mut Output, progress: Progress) {
        if let Some(chunk) = out.rejects.take(progress) {
            self.rejected.send(chunk).await;
            self.rejected.wait().await;
        }
    }

    pub fn wake_in(&self) -> Option<Duration> {
        sooner(self.rows.wake_in, self.rejected.wake_in)
    }
}

pub(super) fn sooner(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    one.into_iter().chain(other).min()
}
