//! Aggregates: from the expressions that name them to the words in which they accumulate.

mod calls;
mod custom;
mod distinct;
mod folding;
mod kept;
mod part;
mod pick;
mod plan;
mod quantiles;
mod reading;
mod series;
mod shape;
mod summary;
mod sums;

pub use custom::{Aggregator, Combiner, Custom, Reducer, Results};
pub(crate) use kept::{Kept, Scan};
pub(crate) use part::{Accumulator, Row};
pub(crate) use plan::{AggregateList, Aggregates, Host};
pub(crate) use reading::Reader;
pub(crate) use series::Series;
pub(crate) use shape::{Cell, Shape};
