//! What goes wrong while a topology is built, and while it runs.

use alloc::string::{String, ToString};
use core::fmt::{self, Display};
use core::ops::Range;

/// A topology that cannot be built, with the setting at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildError {
    /// The node being added.
    pub node: Option<String>,
    /// The setting as a configuration file spells it, such as `where` or `aggregate.high`.
    pub key: Option<String>,
    /// The bytes at fault within that setting's text.
    pub span: Option<Range<usize>>,
    /// The cause.
    pub message: String,
    /// The cure.
    pub help: Option<String>,
}

impl BuildError {
    /// An error with a cause and, so far, no place.
    pub fn new(message: impl Display) -> Self {
        Self { node: None, key: None, span: None, message: message.to_string(), help: None }
    }

    /// Names the setting at fault, unless a more exact one is already named.
    #[must_use]
    pub fn key(mut self, key: impl Display) -> Self {
        self.key.get_or_insert_with(|| key.to_string());
        self
    }

    /// Points into the setting's text.
    #[must_use]
    pub fn span(mut self, span: Range<usize>) -> Self {
        self.span = Some(span);
        self
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Names the node at fault, unless one is already named.
    #[must_use]
    pub(crate) fn node(mut self, node: &str) -> Self {
        self.node.get_or_insert_with(|| node.to_string());
        self
    }
}

impl Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.node, &self.key) {
            (Some(node), Some(key)) => write!(f, "`{node}`, in `{key}`: ")?,
            (Some(place), None) | (None, Some(place)) => write!(f, "`{place}`: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl core::error::Error for BuildError {}

/// A failure at run time. The message names the place, the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Fatal,
    Batch,
    Mismatch,
    #[cfg(feature = "runtime")]
    DiskFull,
}

impl Error {
    /// Stops the engine. What was committed is kept.
    pub fn fatal(message: impl Display) -> Self {
        Self { kind: Kind::Fatal, message: message.to_string() }
    }

    /// Fails the open batch, which is run again from the last commit.
    pub fn fail_batch(message: impl Display) -> Self {
        Self { kind: Kind::Batch, message: message.to_string() }
    }

    /// Stops the engine because the topology does not fit its input or its stored state.
    pub fn mismatch(message: impl Display) -> Self {
        Self { kind: Kind::Mismatch, message: message.to_string() }
    }

    /// Whether the cure is to change the topology.
    pub fn is_mismatch(&self) -> bool {
        self.kind == Kind::Mismatch
    }

    /// Whether the batch is worth another attempt.
    pub(crate) fn fails_batch(&self) -> bool {
        self.kind == Kind::Batch
    }

    /// Has the engine wait for room, and then run the batch again.
    #[cfg(feature = "runtime")]
    pub(crate) fn of_a_full_disk(self) -> Self {
        Self { kind: Kind::DiskFull, ..self }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_of_a_full_disk(&self) -> bool {
        self.kind == Kind::DiskFull
    }

    /// Puts the place in front of the message.
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        self.message = alloc::format!("{place}: {}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl core::error::Error for Error {}
