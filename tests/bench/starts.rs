//! How long it takes to run `true`, timed from outside.

use serde_json::json;

use crate::fixtures::repository;
use crate::sheet::exchange;
use crate::support::World;
use crate::table::{Table, grouped, time};

const TRUE: &str = "/usr/bin/true";

pub fn measure(world: &World, table: &Table) {
    for (files, size) in [50, 50_000, 500_000].map(|files| (files, grouped(files))) {
        table.row(&format!("Start `true`, {size} files"), 200, |contender| {
            Some(time(&mut contender.command(world, &repository(world, files), &[TRUE])))
        });
        table.row(&format!("New session and `true`, {size} files"), 40, |contender| {
            let workspace = repository(world, files);
            if contender.is_realm() {
                time(world.realmctl(&["destroy"]).current_dir(&workspace));
            }
            Some(time(&mut contender.command(world, &workspace, &[TRUE])))
        });
    }
    let (session, mut api) = (world.session(), world.api());
    table.row("`process.run` of `true`", 1000, |contender| match contender.is_realm() {
        true => Some(exchange(&mut api, "process.run", json!({"sessionId": session, "argv": [TRUE]})).0),
        false => contender.is_native().then(|| time(&mut contender.command(world, &world.project, &[TRUE]))),
    });
}
