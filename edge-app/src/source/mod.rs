//! Every type of source.

mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "modbus")]
mod modbus;
#[cfg(feature = "mqtt")]
pub mod mqtt;
mod stdin;
mod udp;

use tine_engine::source::{Partition, Source, SourcePlan};
use tine_engine::{BuildError, Context, Error, Stream, Topology};

use crate::config::Kind;

pub const KINDS: &[Kind<AnySource>] = &[
    Kind::new("file", &[file::KEYS, crate::format::KEYS], |node| {
        file::FileSource::from_section(node).map(AnySource::new)
    }),
    Kind::new("stdin", &[crate::format::KEYS], |node| {
        stdin::StdinSource::from_section(node).map(AnySource::new)
    }),
    #[cfg(feature = "kafka")]
    kafka::KIND,
    #[cfg(feature = "modbus")]
    modbus::KIND,
    #[cfg(feature = "http")]
    Kind::new("http", http::KEYS, |node| http::HttpSource::from_section(node).map(AnySource::new)),
    #[cfg(feature = "mqtt")]
    Kind::new("mqtt", mqtt::KEYS, |node| mqtt::MqttSource::from_section(node).map(AnySource::new)),
    Kind::new("udp", udp::KEYS, |node| udp::UdpSource::from_section(node).map(AnySource::new)),
];

/// The types that have a cargo feature of their name.
pub const OPTIONAL: &[&str] = &["http", "kafka", "modbus", "mqtt"];

/// A source of any type.
pub struct AnySource {
    /// What the engine is told, which can be changed until the source is added.
    pub plan: SourcePlan,
    add: Box<Add>,
}

type Add = dyn for<'t> FnOnce(&'t Topology, &str, SourcePlan) -> Result<Stream<'t>, BuildError>;

impl AnySource {
    pub fn new(source: impl Source) -> Self {
        Self {
            plan: source.plan(),
            add: Box::new(|topology, name, plan| topology.new_stream(name, Planned(source, plan))),
        }
    }

    pub fn add<'t>(self, topology: &'t Topology, name: &str) -> Result<Stream<'t>, BuildError> {
        (self.add)(topology, name, self.plan)
    }
}

struct Planned<S>(S, SourcePlan);

impl<S: Source> Source for Planned<S> {
    type Position = S::Position;
    type Coordinator = S::Coordinator;
    type Emitter = S::Emitter;

    fn plan(&self) -> SourcePlan {
        self.1.clone()
    }

    fn open(
        &self,
        context: &Context,
        stored: &[(Partition, S::Position)],
    ) -> Result<(S::Coordinator, S::Emitter), Error> {
        self.0.open(context, stored)
    }
}
