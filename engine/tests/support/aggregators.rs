//! Aggregators written in Rust, over a field `counter` of ints from 0.

use tine_engine::step::{Aggregator, Combiner, Custom, Reducer, Results};
use tine_engine::{Field, Type, Value};

/// One of each kind.
pub fn aggregators() -> [Custom; 3] {
    let int = |name| Field::new(name, Type::Int);
    [
        Custom::combiner(&["counter"], Squares, int("squares")),
        Custom::reducer(&["counter"], Digest, int("digest")),
        Custom::aggregator(&["counter"], Parities, [int("rows")]).max_results(2),
    ]
}

struct Squares;

impl Combiner for Squares {
    type State = i64;

    fn zero(&self) -> i64 {
        0
    }

    fn init(&self, input: &[Value<'_>]) -> i64 {
        input[0].as_int().unwrap().pow(2)
    }

    fn combine(&self, state: &mut i64, other: i64) {
        *state += other;
    }

    fn value<'s>(&self, state: &'s i64) -> Value<'s> {
        (*state).into()
    }
}

/// Depends on the order of the rows.
struct Digest;

impl Reducer for Digest {
    type State = i64;

    fn init(&self) -> i64 {
        1
    }

    fn reduce(&self, state: &mut i64, input: &[Value<'_>]) {
        *state = state.wrapping_mul(31).wrapping_add(input[0].as_int().unwrap());
    }

    fn value<'s>(&self, state: &'s i64) -> Value<'s> {
        (*state).into()
    }
}

/// A row with the number of even values, and one with that of the odd.
struct Parities;

impl Aggregator for Parities {
    type State = [i64; 2];

    fn init(&self) -> [i64; 2] {
        [0; 2]
    }

    fn aggregate(&self, state: &mut [i64; 2], input: &[Value<'_>]) {
        state[input[0].as_int().unwrap() as usize % 2] += 1;
    }

    fn complete(&self, state: [i64; 2], results: &mut Results<'_>) {
        state.into_iter().for_each(|rows| results.emit(&[rows.into()]));
    }
}
