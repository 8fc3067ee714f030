//! Clients of the control socket and the metrics port that misbehave.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use tine_tests::{Process, Sandbox, free_port};

use crate::{following, get, reading, start, status_after};

const KEYS: u64 = 5000;

/// Its open windows are far more than a socket holds.
struct Gateway {
    tine: Process,
    sandbox: Sandbox,
    port: u16,
}

impl Gateway {
    fn start() -> Self {
        let port = free_port();
        let config = following(&format!("metrics = {port}"));
        let sandbox = Sandbox::with_config(&config.replace("size =", "max_keys = 5000\nsize ="));
        sandbox.write("in.jsonl", (0..KEYS).map(|id| reading(id, 0, 1)).collect::<String>());
        let tine = start(&sandbox);
        status_after(&sandbox, KEYS);
        Self { tine, sandbox, port }
    }

    fn socket(&self) -> UnixStream {
        UnixStream::connect(self.sandbox.path("state/control.sock")).unwrap()
    }

    fn tcp(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap()
    }

    #[track_caller]
    fn goes_on_unharmed(mut self) {
        self.sandbox.append("in.jsonl", reading(0, 60, 1));
        self.tine.wait_for_rows(1);
        status_after(&self.sandbox, KEYS + 1);
        assert_eq!(get(self.port, "/healthz").0, "200");
        assert!(self.tine.peak_rss() <= self.sandbox.planned_memory("tine.toml"));
        self.tine.stop().exits(0);
    }
}

#[test]
fn garbage_holds_up_nothing() {
    let (gateway, mut random) = (Gateway::start(), fastrand::Rng::with_seed(1));
    let mut noise = vec![0; 4096];
    for round in 0..200 {
        random.fill(&mut noise);
        let garbage = if round == 0 { &vec![b'x'; 64 << 20] } else { &noise };
        // The server may hang up at any point.
        let _ = (gateway.socket().write_all(garbage), gateway.tcp().write_all(garbage));
    }
    gateway.goes_on_unharmed();
}

#[test]
fn clients_that_say_nothing_hold_up_nothing() {
    let gateway = Gateway::start();
    let _silent: Vec<_> = (0..10).map(|_| (gateway.socket(), gateway.tcp())).collect();
    gateway.goes_on_unharmed();
}

#[test]
fn clients_that_ask_and_never_read_hold_up_nothing() {
    let gateway = Gateway::start();
    let ask = |_| {
        let (mut socket, mut tcp) = (gateway.socket(), gateway.tcp());
        socket.write_all(b"{\"query\":{\"step\":\"minutes\",\"key\":[]}}\n").unwrap();
        tcp.write_all(&b"GET /metrics HTTP/1.1\r\n\r\n".repeat(2000)).unwrap();
        (socket, tcp)
    };
    let _deaf: Vec<_> = (0..4).map(ask).collect();
    gateway.goes_on_unharmed();
}
