//! What a configuration's faults are said to be, and the ways it may be written.

use tine_tests::{Outcome, Process, Sandbox, json};

use crate::{MINUTES, reading};

fn check_with(old: &str, new: &str) -> Outcome {
    assert!(MINUTES.contains(old));
    Sandbox::with_config(&MINUTES.replacen(old, new, 1)).run(&["check", "tine.toml"])
}

#[test]
fn each_fault_has_its_place_cause_and_cure() {
    for (old, new, place, said) in [
        ("size =", "szie =", "12:1", "did you mean `size`?"),
        ("field = \"t\"", "feild = \"t\"", "5:10", "did you mean `field`?"),
        ("\"window\"", "\"windw\"", "9:8", "did you mean `window`?"),
        ("\"1m\"", "60", "12:8", "must be a length such as"),
        ("\"1m\"", "\"1m\"\ncount = 3", "13:9", "exactly one of"),
        ("\"1m\"", "“1m”", "12:8", "typographic quote"),
        ("\"1m\"", "\"${TINE_TEST_UNSET}\"", "12:8", "`TINE_TEST_UNSET` is not set"),
        ("sum(v)", "sum(vv) + 1", "13:26", "did you mean `v`?"),
        ("[\"id\"]", "[\"di\"]", "11:6", "there is no field `di`"),
        ("from = \"readings\"", "from = \"reading\"", "10:8", "did you mean `readings`?"),
        ("from = \"readings\"", "from = \"readings.late\"", "10:8", "`readings.rejected`"),
        ("from = \"readings\"", "from = \"minutes\"", "10:8", "`minutes` reads `minutes`"),
        ("from = \"readings\"", "from = \"out\"", "10:8", "is a sink"),
        ("from = \"readings\"", "", "8:8", "needs the key `from`"),
        ("[sinks.out]", "[sinks.minutes]", "15:8", "two nodes are named"),
        ("[sinks.out]", "[sink.out]", "15:2", "did you mean `sinks`?"),
        ("size = \"1m\"", "size = \"1m\"\nzone = \"Europe/Berln\"", "13:8", "Europe/Berlin"),
    ] {
        check_with(old, new).exits(2).says(&format!("tine.toml:{place}")).says(said);
    }
}

#[test]
fn a_plan_over_the_ceiling_names_the_ceiling_that_would_do() {
    let many = MINUTES.replace("size =", "max_keys = 500000\nsize =");
    let sandbox = Sandbox::with_config(&many);
    let refusal = sandbox.run(&["run", "tine.toml"]).exits(2).says("`minutes`").says("`max_keys`");
    let cure = refusal.stderr.split('`').find(|part| part.starts_with("memory =")).unwrap();
    sandbox.write("tine.toml", format!("[engine]\n{cure}\n{many}"));
    sandbox.run(&["check", "tine.toml"]).exits(0);
}

#[test]
fn a_second_reader_of_standard_input_fails_the_check() {
    let two = "[sources.a]\ntype = 'stdin'\n[sources.b]\ntype = 'stdin'\n[sinks.out]";
    check_with("[sinks.out]", two).exits(2).says("tine.toml:18:8").says("`a` reads standard input");
}

#[test]
fn a_secret_stays_out_of_the_error() {
    let refusal = check_with("size =", "password = 'hunter2'\nsize =").exits(2).says("12:1");
    assert!(!refusal.stderr.contains("hunter2"));
}

#[test]
fn unread_nodes_and_live_sources_without_state_get_warnings() {
    check_with("from = \"minutes\"", "from = \"readings\"")
        .exits(0)
        .says("no node reads `minutes`");
    check_with("paths =", "follow = true\npaths =").exits(0).says("set `state_dir`");
}

#[test]
fn nodes_may_come_in_any_order_from_any_editor_and_folder() {
    let late = "[steps.late]\ntype = 'filter'\nfrom = 'minutes'\nwhere = \"sum > ${LEAST:-0} and id <> '°'\"\n";
    let config = format!("{late}{}", MINUTES.replace("from = \"minutes\"", "from = \"late\""));
    let config = format!("\u{feff}{}", config.replace("size =", "max_keys = '${KEYS}'\nsize ="));
    let saved: Vec<u8> =
        config.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sandbox = Sandbox::new();
    sandbox.write("etc/tine.toml", saved);
    sandbox.write("etc/in.jsonl", reading("a", 0, 1) + &reading("°", 0, 2));
    let ran = Process::spawn(sandbox.command(&["run", "etc/tine.toml"]).env("KEYS", "2")).wait();
    assert_eq!(ran.exits(0).rows().iter().map(|row| &row["id"]).collect::<Vec<_>>(), ["a"]);
}

#[test]
fn time_zones_work_with_no_rules_on_the_system() {
    let sandbox =
        Sandbox::with_config(&MINUTES.replace("\"1m\"", "\"1d\"\nzone = \"Asia/Kolkata\""));
    sandbox.write("in.jsonl", reading("a", 0, 1));
    let ran = Process::spawn(sandbox.command(&["run", "tine.toml"]).env("TZDIR", "none")).wait();
    assert_eq!(ran.exits(0).rows()[0]["window_start"], "2023-12-31T18:30:00Z");
}

fn look_up(fields: &str, table: &[u8]) -> Outcome {
    let step = format!(
        "[steps.more]\ntype = 'lookup'\nfrom = 'minutes'\non = 'id'\ntable = 't.csv'\nfields = {fields}\n"
    );
    let sandbox =
        Sandbox::with_config(&(MINUTES.replace("from = \"minutes\"", "from = 'more'") + &step));
    sandbox.write("in.jsonl", reading("a", 0, 1));
    sandbox.write("t.csv", table);
    sandbox.run(&["run", "tine.toml"])
}

#[test]
fn a_lookup_table_is_read_as_a_spreadsheet_saves_it() {
    for fields in ["{ limit = 'float', room = 'text' }", "['limit', 'room']"] {
        let row =
            &look_up(fields, b"ID;Limit;Room\r\nb;7;Flur\r\na;2,5;K\xfcche\r\n").exits(0).rows()[0];
        assert_eq!([&row["limit"], &row["room"]], [&json!(2.5), &json!("Küche")]);
    }
}

#[test]
fn a_faulty_lookup_table_is_refused() {
    let fields = "{ limit = 'float' }";
    look_up(fields, b"id,limit\na,1\nb,high\n").exits(2).says("t.csv:3");
    look_up(fields, b"id,limt\na,1\n").exits(2).says("limt");
    look_up(fields, b"id,limit\na,1\na,2\n").exits(2).says("t.csv");
    look_up(fields, b"").exits(2).says("t.csv");
}
