//! Builds a topology node by node, and checks each as it is added.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::cell::RefCell;

use super::Graph;
use super::node::{Node, Port, SinkNode, SourceNode, Work};
use crate::processor::{Step, merge};
use crate::reject::Rejects;
use crate::sink::{Outbox, Sink};
use crate::source::Source;
use crate::task::{Edge, Site, Zones};
use crate::time::Timing;
use crate::tuple::{FreshOutputFactory, MAX_CHUNK_ROWS};
use crate::{BuildError, Schema, Zone};

/// Enough rows to share the cost of a message, and few enough to stay in a small core's cache.
const DEFAULT_CHUNK_ROWS: usize = 256;
const MAX_NAME_BYTES: usize = 200;

/// Sources, steps and sinks, and the streams between them.
pub struct Topology {
    nodes: RefCell<Vec<Node>>,
    offers: RefCell<BTreeMap<String, Box<dyn Any>>>,
    chunk_rows: usize,
    zones: Box<Zones>,
}

impl Default for Topology {
    fn default() -> Self {
        let zones = |name: &str| match name {
            "UTC" => Ok(Zone::utc()),
            _ => Err(format!("there are no rules for the zone `{name}`; see `Topology::zones`")),
        };
        let (nodes, offers) = Default::default();
        Self { nodes, offers, chunk_rows: DEFAULT_CHUNK_ROWS, zones: Box::new(zones) }
    }
}

impl Topology {
    /// A topology with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most rows in one message, from 1 to 65,535. Results never depend on it. It has no effect
    /// once there are nodes.
    #[must_use]
    pub fn batch_rows(mut self, rows: usize) -> Self {
        if self.nodes.get_mut().is_empty() {
            self.chunk_rows = rows.clamp(1, MAX_CHUNK_ROWS);
        }
        self
    }

    /// How steps find the rules of a zone that they know by name.
    #[must_use]
    pub fn zones(self, zones: impl Fn(&str) -> Result<Zone, String> + 'static) -> Self {
        Self { zones: Box::new(zones), ..self }
    }

    /// Adds a source. Its rows show `time`, then the source's fields.
    pub fn new_stream(&self, name: &str, source: impl Source) -> Result<Stream<'_>, BuildError> {
        self.add(name, Vec::new(), || {
            let plan = source.plan();
            let factory =
                FreshOutputFactory::new(&plan.fields).map_err(|error| error.key("fields"))?;
            let (live, lateness, idle) = (plan.live, plan.time.lateness, plan.time.idle);
            let output = Edge {
                view: factory.view.clone(),
                timing: Timing { live, lateness, idle, ordered_by: None },
                // A chunk can be away while the next is filled, and a record is never cut.
                burst_rows: 2 * (self.chunk_rows as u64 + plan.rows_per_record as u64),
            };
            Ok((Work::Source(SourceNode { source: Box::new(source), plan, factory }), output))
        })
    }

    /// Joins streams by field name. A field that one of them lacks is null in its rows.
    pub fn merge<'t>(&'t self, streams: &[Stream<'t>]) -> Result<Stream<'t>, BuildError> {
        let is_repeated =
            |index: usize| streams[..index].iter().any(|s| s.port == streams[index].port);
        let refuse = |cause: &str| Err(BuildError::new(cause).key("from"));
        match streams {
            [] => refuse("there is nothing to read from"),
            _ if streams.iter().any(|stream| !core::ptr::eq(stream.topology, self)) => {
                refuse("a stream belongs to another topology")
            }
            _ if (0..streams.len()).any(is_repeated) => {
                refuse("an input is named twice, so its rows would count twice")
            }
            [only] => Ok(*only),
            _ => self.gather(streams),
        }
    }

    fn gather<'t>(&'t self, streams: &[Stream<'t>]) -> Result<Stream<'t>, BuildError> {
        let edges: Vec<_> = streams.iter().map(|stream| (stream.edge(), stream.tasks())).collect();
        let inputs: Vec<_> = edges.iter().map(|(edge, tasks)| (edge, *tasks)).collect();
        let plan = merge::plan(&inputs, self.chunk_rows)?;
        let output = plan.output.clone();
        self.push(String::new(), streams.iter().map(|s| s.port).collect(), Work::Step(plan), output)
    }

    fn add(
        &self,
        name: &str,
        inputs: Vec<Port>,
        plan: impl FnOnce() -> Result<(Work, Edge), BuildError>,
    ) -> Result<Stream<'_>, BuildError> {
        let (work, output) =
            self.check_name(name).and_then(|()| plan()).map_err(|error| error.node(name))?;
        self.push(name.into(), inputs, work, output)
    }

    fn check_name(&self, name: &str) -> Result<(), BuildError> {
        let cause = if name.is_empty() || name.len() > MAX_NAME_BYTES {
            format!("a node's name has 1 to {MAX_NAME_BYTES} bytes")
        } else if name.ends_with(".rejected") || name.contains(char::is_control) {
            "a node's name cannot end in `.rejected` or hold control characters".into()
        } else if self.nodes.borrow().iter().any(|node| node.name == name) {
            format!("there are two nodes named `{name}`")
        } else {
            return Ok(());
        };
        Err(BuildError::new(cause).help("rename it"))
    }

    fn push(
        &self,
        name: String,
        inputs: Vec<Port>,
        work: Work,
        output: Edge,
    ) -> Result<Stream<'_>, BuildError> {
        let input = inputs.first().map(|port| Stream { topology: self, port: *port }.edge());
        let rejected = Edge { view: Rejects::factory()?.view, ..input.unwrap_or(output.clone()) };
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node { name, inputs, work, output, rejected });
        Ok(Stream { topology: self, port: Port { node: nodes.len() - 1, rejected: false } })
    }

    pub(crate) fn into_graph(self) -> Graph {
        Graph::new(self.nodes.into_inner(), self.chunk_rows)
    }
}

/// The rows that leave one node. Any number of nodes can read it.
#[derive(Clone, Copy)]
pub struct Stream<'t> {
    topology: &'t Topology,
    port: Port,
}

impl<'t> Stream<'t> {
    /// The fields that its rows show.
    pub fn schema(self) -> Schema {
        self.edge().view.schema().clone()
    }

    /// What the same node rejects, with the fields `time`, `reason`, `detail` and `record`.
    #[must_use]
    pub fn rejected(self) -> Self {
        Self { port: Port { rejected: true, ..self.port }, ..self }
    }

    /// Adds a step that reads this stream, and gives the step's output.
    pub fn then(self, name: &str, step: impl Into<Step>) -> Result<Self, BuildError> {
        let Self { topology, .. } = self;
        let input = self.gathered_if(!self.edge().view.has_room())?;
        topology.add(name, alloc::vec![input.port], || {
            let (chunk_rows, offers) = (topology.chunk_rows, topology.offers.borrow());
            let site = Site { name, chunk_rows, zones: &topology.zones, offers: &offers };
            let mut plan = step.into().plan(&input.edge(), &site)?;
            drop(offers);
            topology
                .offers
                .borrow_mut()
                .extend(plan.offer.take().map(|offer| (name.into(), offer)));
            if let Some(keys) = plan.keys.as_ref().filter(|keys| keys.tasks > 1) {
                let by = keys.codec.fields().iter().map(|field| field.name.clone());
                plan.output.timing.ordered_by.get_or_insert_default().extend(by);
            }
            let output = plan.output.clone();
            Ok((Work::Step(plan), output))
        })
    }

    /// Adds a sink that reads this stream, and gives the rows that the sink rejects.
    pub fn sink(self, name: &str, mut sink: impl Sink, outbox: Outbox) -> Result<Self, BuildError> {
        let input = self.gathered_if(false)?;
        let added = self.topology.add(name, alloc::vec![input.port], || {
            if outbox.buffer_bytes == 0 {
                let error = BuildError::new("a buffer of nothing can hold no row");
                return Err(error.key("buffer").help("give it at least 4 KiB"));
            }
            let mut plan = sink.plan(input.edge().view.schema())?;
            (plan.parcel_rows, plan.parcel_bytes) =
                (plan.parcel_rows.max(1), plan.parcel_bytes.max(1));
            Ok((Work::Sink(SinkNode { sink: Arc::new(sink), plan, outbox }), input.edge()))
        });
        added.map(Self::rejected)
    }

    /// The same rows from a single task, and in a single delegate if `copy` asks for that.
    fn gathered_if(self, copy: bool) -> Result<Self, BuildError> {
        if copy || self.tasks() > 1 { self.topology.gather(&[self]) } else { Ok(self) }
    }

    fn edge(self) -> Edge {
        let node = &self.topology.nodes.borrow()[self.port.node];
        if self.port.rejected { node.rejected.clone() } else { node.output.clone() }
    }

    fn tasks(self) -> usize {
        self.topology.nodes.borrow()[self.port.node].tasks()
    }
}
