//! git's config is judged key by key, and an answer covers what it showed.

use crate::support::{CANARY, Run, World};

fn repository() -> World {
    let world = World::new();
    world.host("git init -q -b main; git remote add origin https://git.example/ours; git commit -q --allow-empty -m first");
    world
}

#[test]
fn an_answer_covers_the_change_that_was_shown_and_no_other() {
    let world = repository();
    world.allows("git config diff.noprefix true; git config user.name Other");
    let mut approver = world.approver();
    let mut setting = world.script("git config core.pager less").background();
    let question = approver.question();
    assert_eq!(question["change"], "--- .git/config\n+[core] pager = less\n");
    approver.answer(&question, "allow", "always");
    setting.finish().ok();

    let mut setting = world.script("git config core.fsmonitor ./evil").background();
    let question = approver.question();
    assert_eq!(question["change"], "--- .git/config\n+[core] fsmonitor = ./evil\n");
    approver.answer(&question, "deny", "once");
    setting.finish().fails_with("sets core.fsmonitor");
    drop(approver);
    world.allows("git config --unset core.pager; git config core.pager less; git config color.ui never");
    assert!(!world.read(".git/config").contains("evil"));
}

#[test]
fn a_change_is_shown_to_the_approver_and_kept_out_of_the_audit_log() {
    let world = repository();
    let mut approver = world.approver();
    world.write("token", CANARY);
    let mut setting = world.script("git config http.extraHeader \"$(cat token)\"").background();
    let question = approver.question();
    assert!(world.ctl(&["approvals"]).ok().contains(&format!("+[http] extraheader = {CANARY}")));
    approver.answer(&question, "deny", "once");
    assert!(!setting.finish().stderr.contains(CANARY));
    let log = world.host("cat ~/.local/state/realm/audit/*");
    assert!(log.contains(question["sha256"].as_str().unwrap()) && !log.contains(CANARY), "{log}");
}

#[test]
fn a_remote_is_judged_against_the_last_config_that_the_user_wrote() {
    let world = repository();
    world.allows("git remote add second https://git.example/theirs; git remote remove second; git remote remove origin");
    world.ctl(&["daemon", "stop"]).ok();
    assert!(
        world
            .denies("git remote add origin https://git.example/theirs")
            .contains("where a plain `git fetch` goes")
    );
    world.allows("git remote add origin https://git.example/ours");
    world.host("git remote set-url origin https://git.example/moved");
    world.allows("git config user.name Other");
    world.denies("git remote set-url origin https://git.example/theirs");
}

#[test]
fn a_descriptor_kept_on_the_lock_file_does_not_reach_the_config() {
    let world = World::new();
    world.host("git init -q");
    world
        .inside(
            "cd .git; exec 3> config.lock; echo '[user]' >&3; mv config.lock config && echo '[core] pager = x' >&3",
        )
        .ok();
    assert_eq!(world.read(".git/config"), "[user]\n");
}

#[test]
fn a_padded_config_still_says_where_the_hooks_are() {
    let world = World::new();
    world.host("git init -q; git config core.hooksPath own; mkdir own");
    let pad = |lines| {
        format!("cd .git; {{ cat config; echo '[color]'; {lines}; }} > config.lock; mv config.lock config")
    };
    world.inside(&pad("seq -f 'k%.0f' 100000")).ok();
    world.denies(&pad("seq -f '# %0999.0f' 5000"));
    world.ctl(&["daemon", "stop"]).ok();
    world.denies("echo x > own/pre-commit");
}

#[test]
fn a_remote_is_judged_again_where_its_git_directory_moves() {
    let world = repository();
    world.allows(
        "git init -q own; git -C own remote add origin near; mkdir other; ln -s ../../outside other/near",
    );
    assert!(world.denies("mv own/.git other").contains("remote.origin.url"));
    world.denies("git config remote.origin.fetch refs/pull/1/head");
}
