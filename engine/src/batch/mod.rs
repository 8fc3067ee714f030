//! Transactions: their ids, and the records in which a node's state enters a commit.

mod id;
mod plan;
mod state;

pub use id::{BatchId, RowId};
pub(crate) use plan::StatePlan;
pub(crate) use state::{Bytes, Scope, StateWriter, decode, decode_front, encode};
