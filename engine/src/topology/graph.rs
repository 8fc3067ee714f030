//! A finished topology, and what follows from its shape.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::vec::Vec;

use super::node::{Node, Port, SinkNode, SourceNode, Work};
use crate::BuildError;
use crate::sink::{SinkPlan, Thread};

/// So many sinks on the disk thread get parcels as large as they ask for.
const ROOMY_DISK_SINKS: usize = 4;
const LEAST_PARCEL_BYTES: usize = 4 << 10;

pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub chunk_rows: usize,
    /// For each node, itself and all that its rows can reach.
    reach: Vec<BTreeSet<usize>>,
}

/// A node that reads a port.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub node: usize,
    /// The lane of the sender's first task.
    pub lane: usize,
}

impl Graph {
    pub(super) fn new(mut nodes: Vec<Node>, chunk_rows: usize) -> Self {
        share_parcel_room(&mut nodes);
        let mut reach: Vec<_> = (0..nodes.len()).map(|node| BTreeSet::from([node])).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            let (earlier, own) = reach.split_at_mut(index);
            node.inputs.iter().for_each(|input| earlier[input.node].extend(&own[0]));
        }
        Self { nodes, chunk_rows, reach }
    }

    pub fn sources(&self) -> impl Iterator<Item = (usize, &SourceNode)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| {
            if let Work::Source(source) = &node.work { Some((index, source)) } else { None }
        })
    }

    pub fn sinks(&self) -> impl Iterator<Item = (usize, &SinkNode)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| {
            if let Work::Sink(sink) = &node.work { Some((index, sink)) } else { None }
        })
    }

    pub fn sinks_fed_by(&self, node: usize) -> impl Iterator<Item = (usize, &SinkNode)> {
        self.sinks().filter(move |(sink, _)| self.reach[node].contains(sink))
    }

    pub fn readers(&self, port: Port) -> impl Iterator<Item = Reading> {
        self.nodes.iter().enumerate().filter_map(move |(node, reader)| {
            let input = reader.inputs.iter().position(|input| *input == port)?;
            let lane =
                reader.inputs[..input].iter().map(|input| self.nodes[input.node].tasks()).sum();
            Some(Reading { node, lane })
        })
    }

    pub fn rejections_are_read(&self, node: usize) -> bool {
        self.readers(Port { node, rejected: true }).next().is_some()
    }

    /// Whether paths from the two nodes meet in a step to which the order of rows matters.
    fn meet_in_state(&self, one: usize, other: usize) -> bool {
        let mut shared = self.reach[one].intersection(&self.reach[other]);
        shared.any(|node| self.nodes[*node].is_stateful_step())
    }

    /// Whether the port must hand on one row at a time, so that its branches meet again in order.
    pub fn forks_into_state(&self, port: Port) -> bool {
        let readers: Vec<_> = self.readers(port).map(|reading| reading.node).collect();
        let mut pairs =
            readers.iter().flat_map(|one| readers.iter().map(move |other| (*one, *other)));
        pairs.any(|(one, other)| one < other && self.meet_in_state(one, other))
    }

    /// The other sources whose backlogs must interleave with this one's by time.
    pub fn rivals(&self, source: usize) -> impl Iterator<Item = usize> {
        let others = self.sources().map(|(other, _)| other);
        others.filter(move |other| *other != source && self.meet_in_state(source, *other))
    }

    /// How many chunks a source may have at once. A second pays only where other threads work.
    pub fn pool_depth(&self, source: usize) -> usize {
        1 + usize::from(self.reach[source].iter().any(|node| self.nodes[*node].tasks() > 1))
    }

    /// A dead uplink that blocks would silence the alarms of the same source, so it must be chosen.
    pub fn check_urgent_sinks(&self) -> Result<(), BuildError> {
        for (source, _) in self.sources() {
            for (urgent, _) in self.sinks_fed_by(source).filter(|(_, sink)| sink.outbox.urgent) {
                let undecided = self.sinks_fed_by(source).find(|(other, sink)| {
                    *other != urgent && sink.plan.remote && sink.outbox.when_full.is_none()
                });
                let Some((sink, _)) = undecided else { continue };
                let [source, urgent, sink] =
                    [source, urgent, sink].map(|node| &self.nodes[node].name);
                let cause = format!(
                    "when `{sink}` is full it holds back `{source}`, and so the urgent sink `{urgent}`"
                );
                let cure = "set `when_full` to \"block\" to accept that, or to \"drop_oldest\"";
                return Err(BuildError::new(cause).node(sink).key("when_full").help(cure));
            }
        }
        Ok(())
    }
}

/// Sinks on the disk thread take turns, so many of them gain nothing by large parcels.
fn share_parcel_room(nodes: &mut [Node]) {
    let on_disk = nodes.iter_mut().filter_map(|node| match &mut node.work {
        Work::Sink(sink) if sink.plan.thread == Thread::Disk => Some(&mut sink.plan),
        _ => None,
    });
    let plans: Vec<&mut SinkPlan> = on_disk.collect();
    let shares = plans.len().div_ceil(ROOMY_DISK_SINKS);
    for plan in plans {
        let shares = shares.min(plan.parcel_bytes.div_ceil(LEAST_PARCEL_BYTES));
        plan.parcel_rows = plan.parcel_rows.div_ceil(shares);
        plan.parcel_bytes /= shares;
    }
}
