//! `tine init`: what it prints runs as it is.

use std::fs;

use tine_tests::{Sandbox, Value, repository};

fn rows_from(sample: impl AsRef<[u8]>) -> Vec<Value> {
    let sandbox = Sandbox::new();
    sandbox.write("data [1]/sample", sample);
    sandbox.write("etc/tine.toml", sandbox.run(&["init", "data [1]/sample"]).exits(0).stdout);
    sandbox.run(&["run", "etc/tine.toml"]).exits(0).rows()
}

#[test]
fn the_weather_is_summed_up_by_airport_and_day() {
    let rows = rows_from(fs::read(repository().join("configs/samples/weather.csv")).unwrap());
    assert_eq!(rows.len(), 21);
    assert!(
        rows[0]["origin"] == "EWR" && rows[0]["row_count"] == 17 && rows[0]["temp_avg"].is_f64()
    );
}

#[test]
fn each_format_is_recognised() {
    for (sample, field) in [
        (&b"Export\r\n\r\nDatum;Zeit;Temp \xb0C\r\n2024-03-01;12:00:00;1,5\r\n2024-03-01;12:00:01;2,5\r\n"[..], "temp_c_avg"),
        (b"2024-03-01 12:00:01,1.5\n2024-03-01 12:00:00,2.5\n", "column_2_avg"),
        (br#"{"ts":1709294400,"p":{"switch:0":[1.5]}} {"ts":1709294401,"p":{"switch:0":[2.5]}}"#, "p_switch_0_0_avg"),
        (br#"[{"time":"2024-03-01T12:00:00Z","v":1.5},{"time":"2024-03-01T12:00:01Z","v":2.5}]"#, "v_avg"),
        (b"power,dev=a w=1.5 1709294400000000000\npower,dev=a w=2.5 1709294401000000000\n", "w_avg"),
        (br#"[{"bn":"d:","bt":1709294400,"n":"t","v":1.5},{"n":"t","t":1,"v":2.5}]"#, "value_avg"),
        (b"level\n2\n", "level"),
        ("时间,Küche 温度\n2024-03-01 12:00,2\n".as_bytes(), "küche_温度_avg"),
    ] {
        assert_eq!(rows_from(sample)[0][field], 2.0, "{field}");
    }
}

#[test]
fn what_comes_late_in_the_sample_counts() {
    let rows = "2024-03-01T12:00:00Z,7,a\n".repeat(3000);
    let sample = format!("time,code,note\n{rows}2024-03-01T11:59:30Z,E7,{}\n", "long".repeat(100));
    assert_eq!(
        rows_from(sample).iter().filter_map(|row| row["row_count"].as_u64()).sum::<u64>(),
        3001
    );
}

#[test]
fn the_results_of_a_window_are_a_sample_too() {
    let row = |day, site| format!("2024-03-0{day},2024-03-0{},{site},1\n", day + 1);
    let rows = [row(1, "a"), row(1, "b"), row(2, "a"), row(2, "b")].concat();
    assert_eq!(rows_from(format!("window_start,window_end,site,v\n{rows}"))[0]["site"], "a");
}

#[test]
fn an_ambiguous_date_is_not_guessed() {
    let sandbox = Sandbox::new();
    sandbox.write("sample", "date,v\n03/04/2024,1\n");
    sandbox.run(&["init", "sample"]).exits(0).prints("%d/%m/%Y");
}

#[test]
fn what_is_no_sample_is_refused() {
    let sandbox = Sandbox::new();
    for content in [&b""[..], b"a,b\n", b"PK\x03\x04\x14\0\0\0"] {
        sandbox.write("sample", content);
        sandbox.run(&["init", "sample"]).exits(2).says("cannot use sample");
    }
}
