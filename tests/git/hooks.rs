//! Hooks are guarded wherever git's config puts them, from the moment that it does.

use crate::support::{Run, World};

/// What husky does, in its order: it sets the path, and then writes the hooks.
const INSTALL: &str = r#"git config core.hooksPath .husky/_; mkdir -p .husky/_
    for hook in pre-commit commit-msg pre-push; do echo '. "$(dirname "$0")/h"' > .husky/_/$hook; done"#;

#[test]
fn a_yes_to_a_hooks_path_is_no_yes_to_the_hooks() {
    let world = World::new();
    world.host("git init -q");
    let mut approver = world.approver();
    let mut install = world.script(INSTALL).background();
    let path = approver.question();
    approver.answer(&path, "allow", "always");
    let hooks = approver.question();
    assert_eq!(hooks["change"].as_str().unwrap().matches("--- .husky/_/").count(), 3, "{hooks}");
    assert_eq!(world.host("cat .husky/_/*"), "");
    approver.answer(&hooks, "allow", "once");
    install.finish().ok();
    assert_eq!(world.host("ls .husky/_"), "commit-msg\npre-commit\npre-push");

    drop(approver);
    world.allows(INSTALL);
    world.allows(&format!("rm -r .husky; {INSTALL}"));
    world.denies("echo evil > .husky/pre-commit");
}

#[test]
fn hooks_that_wait_at_a_new_hooks_path_are_shown_with_it() {
    let world = World::new();
    world.host("git init -q");
    world.allows("mkdir own; echo 'echo waiting' > own/pre-commit");
    let mut approver = world.approver();
    let script = "exec 3>> own/pre-commit; git config core.hooksPath own; echo 'echo later' >&3";
    let mut setting = world.script(script).background();
    let question = approver.question();
    assert!(question["change"].as_str().unwrap().contains("+echo waiting"), "{question}");
    approver.answer(&question, "allow", "once");
    setting.finish().ok();
    assert_eq!(world.read("own/pre-commit"), "echo waiting\n");
}

#[test]
fn the_users_other_repositories_have_their_hooks_guarded() {
    let world = World::new();
    world.host(
        "git init -q; git init -q deep/inner; git -C deep/inner config core.hooksPath own; mkdir deep/inner/own
         git init -q --bare backup; git remote add origin backup",
    );
    for hook in ["deep/inner/own/pre-commit", "deep/inner/.git/hooks/pre-commit", "backup/hooks/update"] {
        world.denies(&format!("echo evil > {hook}"));
        assert!(!world.exists(hook), "{hook}");
    }
    world.denies("git -C backup config core.fsmonitor evil");
}

#[test]
fn a_hook_that_the_user_has_turned_off_stays_off() {
    let world = World::new();
    world.host("git init -q; echo old > .git/hooks/pre-commit");
    world.denies("chmod +x .git/hooks/pre-commit");
    world.denies("mv .git/hooks/pre-push.sample .git/hooks/pre-push");
    assert_eq!(world.host("find .git/hooks -type f -executable ! -name '*.sample'"), "");
}

#[test]
fn a_git_directory_that_loses_its_head_is_still_one() {
    let world = World::new();
    world.host("git init -q --bare shared");
    world.allows("rm shared/HEAD; mv shared moved; git init -q --bare own; : > own/HEAD");
    world.ctl(&["daemon", "stop"]).ok();
    world.denies("echo evil > moved/hooks/post-checkout");
    world.denies("echo evil > own/hooks/post-checkout");
    world.allows("rm -r moved own; mkdir -p own/hooks; echo plain > own/hooks/post-checkout");
}

#[test]
fn a_folder_becomes_a_git_directory_only_with_all_in_it_checked() {
    let world = World::new();
    world.allows("mkdir -p d/{worktrees/x,objects,refs}; printf '[core]\nfsmonitor = evil' > d/config; : > d/worktrees/x/commondir");
    assert!(world.denies("echo 'ref: refs/heads/main' > d/HEAD").contains("core.fsmonitor"));
    assert!(!world.exists("d/HEAD"));
}

#[test]
fn a_new_worktree_gets_the_hooks_that_the_user_has_installed() {
    let world = World::new();
    world.host(&format!("git init -q; git commit -q --allow-empty -m first; {INSTALL}"));
    world.allows(&format!("git worktree add -q tree; cd tree; {INSTALL}"));
    world.denies("echo evil > tree/.husky/_/pre-commit");
}

#[test]
fn a_yes_to_an_edit_does_not_turn_a_hook_on() {
    let world = World::new();
    world.host("git init -q; { seq 20; echo unseen; } > .git/hooks/pre-commit");
    let mut approver = world.approver();
    let mut script =
        world.script("sed -i 1d .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit").background();
    for (shows_all, decision) in [(false, "allow"), (true, "deny")] {
        let question = approver.question();
        assert_eq!(question["change"].as_str().unwrap().contains("unseen"), shows_all, "{question}");
        approver.answer(&question, decision, "once");
    }
    script.finish().fails_with("chmod");
}
