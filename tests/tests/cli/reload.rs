//! SIGHUP.

use std::net::TcpListener;

use tine_tests::{Broker, Process, Sandbox, Signal, free_port};

use crate::{MINUTES, following, reading, start, status_after};

/// Reloads twenty times, each time amid 200 more records that `send` takes.
fn reload_amid_records(sandbox: &Sandbox, mut tine: Process, mut send: impl FnMut(String)) {
    for round in 1..=20 {
        send(reading("a", 0, 1).repeat(100));
        tine.signal(Signal::HUP);
        send(reading("a", 1, 1).repeat(100));
        tine.wait_for_log("running", round + 1);
    }
    send(reading("a", 60, 1));
    assert_eq!(tine.wait_for_rows(1)[0]["sum"], 4000);
    tine.stop().exits(0);
    assert_eq!(sandbox.json("summary.json")["nodes"]["readings"]["in"], 4001);
}

#[test]
fn twenty_reloads_leave_the_counts_of_a_growing_file_exact() {
    let sandbox = Sandbox::with_config(&following(""));
    sandbox.write("in.jsonl", "");
    reload_amid_records(&sandbox, start(&sandbox), |records| sandbox.append("in.jsonl", records));
}

#[test]
fn twenty_reloads_under_mqtt_load_leave_the_counts_exact() {
    let mut broker = Broker::start("max_queued_messages 10000");
    let source = format!("type = 'mqtt'\nurl = '{}'\ntopics = 'load'", broker.url());
    let file = "type = \"file\"\nfollow = true\npaths = [\"in.jsonl\"]";
    let sandbox = Sandbox::with_config(&following("").replace(file, &source));
    let tine = start(&sandbox);
    broker.wait_for_subscription("load", 1);
    let mut publisher = broker.publisher("load", 1);
    reload_amid_records(&sandbox, tine, |records| publisher.send(records));
}

#[test]
fn a_storm_of_signals_never_kills_it_and_a_stop_is_never_lost() {
    let sandbox = Sandbox::with_config(&following(""));
    sandbox.write("in.jsonl", "");
    let mut tine = start(&sandbox);
    tine.wait_while_running("five reloads", |tine| {
        tine.signal(Signal::HUP);
        tine.stderr().matches("reloading").count() >= 5
    });
    tine.stop().exits(0);
}

#[test]
fn a_file_that_does_not_pass_leaves_the_old_one_running() {
    let step = "[steps.more]\ntype = 'lookup'\nfrom = 'minutes'\non = 'id'\ntable = 't.csv'\nfields = 'room'\n";
    let good = following("").replace("from = \"minutes\"", "from = 'more'") + step;
    let sandbox = Sandbox::with_config(&good);
    sandbox.write("t.csv", "id,room\na,cellar\n");
    sandbox.write("in.jsonl", reading("a", 0, 1));
    let mut tine = start(&sandbox);
    let faults = [
        ("size =", "size", "tine.toml:"),
        ("t.csv", "gone.csv", "gone.csv"),
        ("1m", "1h", "--reset minutes"),
        ("\"state\"", "\"other\"", "takes a restart"),
    ];
    for (index, (old, new, said)) in faults.into_iter().enumerate() {
        sandbox.write("tine.toml", good.replace(old, new));
        tine.signal(Signal::HUP);
        tine.wait_for_log("not reloaded", index + 1);
        assert!(tine.stderr().contains(said), "{said}");
    }

    sandbox.write("tine.toml", good.replace("size =", "max_keys = 5\nsize ="));
    sandbox.write("t.csv", "id,room\na,attic\n");
    tine.signal(Signal::HUP);
    tine.wait_for_log("running", 2);
    sandbox.append("in.jsonl", reading("a", 1, 2) + &reading("a", 60, 0));
    let row = &tine.wait_for_rows(1)[0];
    assert!(row["sum"] == 3 && row["room"] == "attic", "{row}");
}

#[test]
fn a_file_that_passes_but_cannot_start_gives_way_to_the_old_one() {
    let sandbox = Sandbox::with_config(&following(""));
    sandbox.write("in.jsonl", reading("a", 0, 1));
    let mut tine = start(&sandbox);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.write("tine.toml", following(&format!("metrics = '{}'", taken.local_addr().unwrap())));
    tine.signal(Signal::HUP);
    tine.wait_for_log("going back", 1);
    sandbox.append("in.jsonl", reading("a", 1, 2) + &reading("a", 60, 0));
    assert_eq!(tine.wait_for_rows(1)[0]["sum"], 3);
}

#[test]
fn without_state_a_reload_is_refused_because_it_would_lose_windows() {
    let sandbox = Sandbox::with_config(&MINUTES.replace("paths =", "follow = true\npaths ="));
    sandbox.write("in.jsonl", reading("a", 0, 1));
    let mut tine = start(&sandbox);
    tine.signal(Signal::HUP);
    tine.wait_for_log("would be lost", 1);
    status_after(&sandbox, 1);
}

#[test]
fn a_reload_is_refused_where_a_source_would_lose_or_repeat_records() {
    let kafka = format!("type = 'kafka'\nbrokers = '127.0.0.1:{}'\ntopics = 'a'", free_port());
    for (engine, source) in [("state_dir = 'state'", "type = 'stdin'"), ("", &kafka)] {
        let sandbox = Sandbox::with_config(&format!(
            "[engine]\n{engine}\n[sources.in]\n{source}\n[sinks.out]\ntype = 'stdout'\nfrom = 'in'"
        ));
        let mut tine = start(&sandbox);
        tine.signal(Signal::HUP);
        tine.wait_for_log("would be lost", 1);
    }
}
