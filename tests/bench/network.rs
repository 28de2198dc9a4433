//! Connections to a server of the benchmark's own, in a network namespace of its own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::fixtures::build_probe;
use crate::lab::{Network, Side};
use crate::memory::{family, pss};
use crate::support::{Run, World};
use crate::table::Table;

/// See `dial` in `probe.c`.
fn serve(listener: &TcpListener) {
    let (block, mut open) = (vec![0; 250_000], std::collections::VecDeque::<TcpStream>::new());
    for mut client in listener.incoming().flatten() {
        let mut hundreds = [0];
        client.read_exact(&mut hundreds).and_then(|()| client.write_all(&[0])).unwrap();
        (0..400 * usize::from(hundreds[0])).for_each(|_| client.write_all(&block).unwrap());
        open.truncate(1000);
        open.push_front(client);
    }
}

pub fn measure(table: &Table) {
    if !table.wants("Network") {
        return;
    }
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )
    .unwrap();
    let world = World::new();
    world.policy("egressAllow: [server.test]");
    build_probe(&world, &world.project.join("probe"));
    let network = Network::new(&world, &["server.test"]);
    let listener = network.listen(Side::Remote, 80);
    std::thread::spawn(move || serve(&listener));
    for (name, what, count) in [
        ("Network: connect and one round trip", "connect", "200"),
        ("Network: 1 GB downloaded", "download", "1"),
    ] {
        table.row(name, 5, |contender| {
            let mut command = match contender.is_realm() {
                true => world.realmctl(&["run", "--", "./probe"]),
                false => contender.is_native().then(|| network.command(Side::Host, "./probe"))?,
            };
            Some(command.args([what, "server.test", count]).outcome().ok().parse().unwrap())
        });
    }
    let pids = family(&world);
    let before = pss(&pids);
    let mut holder = world.realmctl(&["run", "--", "./probe", "hold", "server.test", "1000"]).background();
    holder.line();
    table.note("Network: memory for 1,000 open connections", &format!("{:.1} MiB", pss(&pids) - before));
}
