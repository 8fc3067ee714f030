//! What each kind of step stored in format 1 still means the same.

#[path = "support/aggregators.rs"]
mod aggregators;

use std::fs;
use std::path::Path;
use std::time::Duration;

use tine_engine::sink::{Capture, Outbox};
use tine_engine::source::{FixedBatches, TimeRules};
use tine_engine::step::{
    Alarm, Deadband, Dedupe, Each, Keys, Stateful, Step, Total, Watchdog, Window,
};
use tine_engine::{Engine, Field, Time, Topology, Type, Value};

use crate::aggregators::aggregators;

/// The fixture holds the state after so many readings, and there are as many more.
const STORED_ROWS: i64 = 40;

/// The last two need a window.
const AGGREGATES: [&str; 17] = [
    "count()",
    "count(x)",
    "sum(x)",
    "avg(counter)",
    "min(x)",
    "max(device)",
    "stddev(x)",
    "first(x)",
    "last(x)",
    "max_by(device, x)",
    "percentile(x, 0.9)",
    "count_distinct(counter)",
    "increase(counter)",
    "rate(counter, 64)",
    "time_avg(x)",
    "median(x)",
    "collect(counter)",
];

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A little out of order, from three devices of which one is mostly silent.
fn readings(rows: i64) -> FixedBatches {
    let mut time = TimeRules::default();
    (time.lateness, time.max_ahead) = (seconds(3), None);
    let fields =
        [Field::text("device", 8), Field::new("x", Type::Float), Field::new("counter", Type::Int)];
    (0..rows).fold(FixedBatches::new(fields).time(time), |source, row| {
        let device = if row % 11 == 0 { "door" } else { ["pump", "fan"][row as usize % 2] };
        let values = [device.into(), ((row * 37 % 100) as f64).into(), (row * 3 % 64).into()];
        let source = source.row(Time::from_seconds(1_700_000_000 + row - row % 3 * 2), &values);
        if row % 16 == 15 { source.end_batch() } else { source }
    })
}

fn steps() -> Vec<(&'static str, Step)> {
    let keys = || Keys::by(["device"]).max_keys(4).forget(seconds(15));
    let window = |kind: Window| {
        let window = aggregators().into_iter().fold(kind.keys(keys()), Window::aggregate_with);
        AGGREGATES.iter().fold(window, |window, it| window.aggregate(*it, *it)).into()
    };
    let total = aggregators().into_iter().fold(Total::new().keys(keys()), Total::aggregate_with);
    let total = AGGREGATES[..15].iter().fold(total, |total, it| total.aggregate(*it, *it));
    let counts = Stateful::new(keys(), [Field::new("n", Type::Int)], |count: &mut i64, _, out| {
        *count += 1;
        out.emit(&[Value::Int(*count)]);
        Ok(())
    });
    vec![
        ("lag", Each::new().set("before", "lag(x, 2)").keys(keys()).into()),
        ("moved", Each::new().set("time", "time + x").into()),
        ("dedupe", Dedupe::new(keys(), seconds(7)).into()),
        ("deadband", Deadband::new("x").delta(30.0).keys(keys()).into()),
        ("alarm", Alarm::new("x > 30").delay(seconds(3)).keys(keys()).into()),
        ("watchdog", Watchdog::new(seconds(8)).keys(keys()).into()),
        ("stateful", counts.into()),
        ("total", total.into()),
        ("sliding", window(Window::sliding(seconds(25), seconds(10)))),
        ("count", window(Window::sliding_count(7, 3))),
        ("session", window(Window::session(seconds(8)))),
        ("on disk", window(Window::tumbling(seconds(600)).max_rows(16).store_on_disk(1 << 20))),
    ]
}

/// Gives what each step emits in a run that reads on to so many rows.
fn run(folder: &Path, rows: i64) -> Vec<Vec<String>> {
    let topology = Topology::new();
    let readings = topology.new_stream("in", readings(rows)).unwrap();
    let outputs = steps().into_iter().map(|(name, step)| {
        let (results, out) = (readings.then(name, step).unwrap(), Capture::new());
        results.sink(&format!("{name} out"), out.clone(), Outbox::default()).unwrap();
        out
    });
    let outputs: Vec<_> = outputs.collect();
    let engine = Engine::new(topology).state_dir(folder).keep_open(rows == STORED_ROWS);
    engine.run_on_virtual_clock().unwrap();
    outputs.iter().map(Capture::rows).collect()
}

fn read_on_from(folder: &Path) -> Vec<Vec<String>> {
    let copy = tempfile::tempdir().unwrap();
    for file in folder.read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    run(copy.path(), 2 * STORED_ROWS)
}

/// It leaves what this version stores in `target/tmp/stored-steps`, which is where a fixture for a
/// new format comes from.
#[test]
fn every_step_reads_on_from_format_1() {
    let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stored-steps");
    if fresh.exists() {
        fs::remove_dir_all(&fresh).unwrap();
    }
    run(&fresh, STORED_ROWS);
    let expected = read_on_from(&fresh);
    assert!(expected.iter().all(|rows| !rows.is_empty()));

    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-steps");
    assert_eq!(read_on_from(&fixture), expected);
}
