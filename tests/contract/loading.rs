use serde_json::json;

use super::{CONTRACT, assert_nothing_runs, denying, show, verdicts};
use crate::support::{CANARY, Run, World};

#[test]
fn a_bad_contract_is_named_with_its_line_and_nothing_runs() {
    let world = World::new();
    let rule = |text: &str| format!("version: 1\nrules:\n  - {text}\n");
    let many = "version: 1\nrules:\n".to_owned() + &"  - {glob: a, read: deny}\n".repeat(10_001);
    for (text, line, cause) in [
        ("version: 1\nruls: []\n".into(), 2, "ruls"),
        (rule("glob: a\n    raed: deny"), 4, "raed"),
        (rule("glob: a\n    read: deny\n    read: allow"), 5, "read"),
        (rule("{glob: a, read: never}"), 3, "never"),
        ("version: 1\nrules: [\n".into(), 2, "["),
        (String::new(), 1, "empty"),
        ("rules: []\n".into(), 1, "version"),
        ("version: 2\n".into(), 1, "version: 1"),
        (rule("read: deny"), 3, "glob"),
        (rule("glob: a"), 3, "decides nothing"),
        (rule("{glob: /etc/x, read: deny}"), 3, "never match"),
        (rule("{glob: ~/x, read: deny}"), 3, "never match"),
        (rule("{glob: '!x', read: deny}"), 3, "negation"),
        (rule("{glob: a/../b, read: deny}"), 3, "never match"),
        (rule("{glob: 'a\\b', read: deny}"), 3, "escapes"),
        (format!("version: 1\n#{}\n", "x".repeat(1 << 20)), 1, "1 MiB"),
        (many, 10_003, "10,000"),
    ] {
        world.write(CONTRACT, text);
        assert_nothing_runs(&world, &[&format!("{}/{CONTRACT}:{line}: ", world.project.display()), cause]);
        assert_eq!(show(&world)["status"], "invalid");
    }
    world.write(CONTRACT, denying("x"));
    world.inside("true").ok();
}

#[test]
fn a_glob_that_would_silently_match_nothing_is_refused() {
    let world = World::new();
    for (glob, cause) in [
        ("“secrets/”", "curly quotes"),
        ("'secrets/\u{a0}'", "no-break space"),
        ("'\u{200b}secrets/'", "U+200B"),
        ("'secrets/ '", "a space"),
        ("'*.{pem, key}'", "without spaces"),
        ("'*.{pem,key'", "never closed"),
        ("'*.pem,*.key'", "one rule for each"),
    ] {
        world.write(CONTRACT, format!("version: 1\nrules:\n  - glob: {glob}\n    read: deny\n"));
        assert_nothing_runs(&world, &[&format!("{CONTRACT}:3: "), cause, "`?`"]);
    }
}

#[test]
fn a_rule_holds_however_its_accents_are_composed() {
    let world = World::new();
    let spellings = ["cl\u{e9}s", "cle\u{301}s"];
    spellings.iter().for_each(|folder| world.write(format!("{folder}/k"), CANARY));
    for glob in spellings {
        world.write(CONTRACT, denying(glob));
        for folder in spellings {
            world.inside(&format!("cat {folder}/k")).fails_with("Permission denied");
        }
    }
}

#[test]
fn what_cannot_be_read_is_invalid_and_never_absent() {
    let world = World::new();
    world.write(world.home.join(".config/realm/file-contract.yaml"), "version: 1\n");
    for (make, cause) in [
        ("mkdir .realm; mkfifo $C", "not a regular file"),
        ("mkdir -p $C", "not a regular file"),
        ("mkdir .realm; ln -s /dev/zero $C", "not a regular file"),
        ("mkdir .realm; ln -s ../gone.yaml $C", "gone.yaml"),
        ("ln -s gone .realm", "gone"),
        ("ln -s .realm .realm", "symbolic links"),
        ("mkdir .realm; echo 'version: 1' > $C; chmod 0 $C", "Permission denied"),
        ("mkdir -m 0 .realm", "Permission denied"),
    ] {
        world.host(&format!("C={CONTRACT}; chmod -fR u+rwx .realm || true; rm -rf .realm; {make}"));
        assert_nothing_runs(&world, &[CONTRACT, cause]);
        assert_eq!(show(&world)["status"], "invalid", "{make}");
    }
}

#[test]
fn an_invalid_contract_stops_no_other_workspace() {
    let world = World::new();
    world.write(CONTRACT, "nonsense");
    assert_nothing_runs(&world, &[CONTRACT]);
    world.host("mkdir ../other; realmctl run -C ../other -- true");
}

#[test]
fn the_first_contract_in_the_search_order_is_in_force_alone() {
    let mut world = World::new();
    world.project = world.home.join("code/app");
    let order = [
        "code/app/.realm/file-contract.yaml",
        "code/app/.realm/file-contract.yml",
        "code/app/.deepcode/file-contract.yaml",
        "code/.realm/file-contract.yaml",
        "code/.deepcode/file-contract.yml",
        ".config/realm/file-contract.yaml",
        ".deepcode/file-contract.yaml",
    ]
    .map(|path| world.home.join(path));
    for (number, path) in order.iter().enumerate() {
        world.write(path, denying(&format!("**/{number}")));
    }
    // Neither the home's own `.realm` nor anything above it is searched.
    world.write(world.home.join(".realm/file-contract.yaml"), "nonsense");
    world.write(world.scratch.join(CONTRACT), "nonsense");
    for (number, path) in order.iter().enumerate() {
        let report = show(&world);
        assert_eq!((&report["status"], &report["path"]), (&json!("loaded"), &json!(path)));
        assert_eq!(report["warnings"].as_array().unwrap().len(), order.len() - number - 1);
        assert_eq!(verdicts(&world, &number.to_string()), "deny allow allow");
        assert_eq!(verdicts(&world, &(number + 1).to_string()), "allow allow allow");
        std::fs::remove_file(path).unwrap();
    }
    assert_eq!(show(&world)["status"], "absent");
}

#[test]
fn a_parents_globs_stay_relative_to_that_parent() {
    let mut world = World::new();
    world.write(world.home.join("mono").join(CONTRACT), denying("app/keys/**"));
    world.project = world.home.join("mono/app");
    world.write("keys/k", CANARY);
    world.write("app/keys/k", "plain");
    world.inside("cat keys/k").fails_with("app/keys/**");
    assert_eq!(world.inside("cat app/keys/k").ok(), "plain");
}

#[test]
fn a_run_says_when_the_projects_contract_shadows_the_users() {
    let world = World::new();
    world.write(world.home.join(".config/realm/file-contract.yaml"), denying("mine"));
    world.write(CONTRACT, denying("theirs"));
    let stderr = world.inside("true").stderr;
    assert!(stderr.contains("shadows") && stderr.contains(".config/realm/file-contract.yaml"), "{stderr}");
}

#[test]
fn the_way_to_a_linked_contract_cannot_be_changed_from_inside() {
    let world = World::new();
    world.write("conf/v1/rules.yaml", "version: 1\nrules: [{glob: '**', write: allow}]\n");
    world.host(
        "ln -s v1 conf/current; mkdir .realm; ln -s ../conf/current/rules.yaml .realm/file-contract.yaml",
    );
    for change in [
        "echo >> conf/v1/rules.yaml",
        "rm conf/v1/rules.yaml",
        "rm conf/current",
        "mv conf/v1 conf/v2",
        "mv conf other",
        "rm .realm/file-contract.yaml",
    ] {
        world.inside(change).fails_with("Permission denied");
    }
    world.inside("cat .realm/file-contract.yaml; echo 1 > conf/v1/neighbour").ok();
}

#[test]
fn no_contract_can_be_planted_behind_a_link() {
    let world = World::new();
    world.host("mkdir settings; ln -s settings .deepcode");
    world.inside("echo 'version: 1' > settings/file-contract.yml").fails_with("Permission denied");
    assert_eq!(show(&world)["status"], "absent");
}

#[test]
fn init_writes_a_starter_and_never_overwrites() {
    let world = World::new();
    world.ctl(&["contract", "init"]).ok();
    assert_eq!(show(&world)["status"], "loaded");
    world.inside("git init -q; echo 1 > a; git add -A; git commit -qm a").ok();

    world.write(CONTRACT, "my half-written contract");
    world.ctl(&["contract", "init"]).fails_with("exists already");
    assert_eq!(world.read(CONTRACT), "my half-written contract");

    world.host("mv .realm .deepcode");
    world.ctl(&["contract", "init"]).fails_with(".deepcode");
    world.host("rm -r .deepcode; mkdir ../elsewhere; ln -s ../elsewhere .realm");
    world.ctl(&["contract", "init"]).fails_with("real folder");
    assert_eq!(world.host("ls -A ../elsewhere"), "");
    world.realmctl(&["contract", "init"]).current_dir(&world.home).outcome().fails_with("your home");
}

#[test]
fn show_points_out_a_deny_that_an_allow_overrides() {
    let world = World::new();
    world
        .contract("{glob: '**/*.key', read: deny}, {glob: 'test/*', read: allow}, {glob: a.md, read: allow}");
    let warnings = show(&world)["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1);
    let warning = warnings[0].as_str().unwrap();
    assert!(warning.contains("`test/*`") && warning.contains("`**/*.key`"), "{warning}");
}
