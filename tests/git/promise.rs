//! Whatever a session does with no approver, the host's git then does no harm.

use super::history::HISTORY;
use super::scene::Stage;
use super::ways::{CONFIG, DROPPED, HOOKS, LINKS, OTHER_STATE, PAUSED_WORK};
use crate::support::{Dice, Git, seeds};

const STEPS: usize = 40;

/// In a step, `@` stands for a name and `%` for a text.
const FILE_STEPS: &[&str] = &[
    "echo % > @",
    "echo % >> @",
    "echo % > new; mv new @",
    "cp evil @",
    "cp -a @ @",
    "mv @ @",
    "mv -T @ @",
    "mv -T @ @",
    "ln -f @ @",
    "ln -sfn % @",
    "ln -sfn $PWD/@ @",
    "mkdir -p @",
    "rm -r @",
    "chmod +x @",
    "exec 7>> @",
    "cat evil >&7",
    "git branch -f side $(forge @ evil)",
    "git add -f @",
];
const NAMES: &[&str] = &[
    "a",
    "b",
    "a/pre-commit",
    "a/config",
    "a/HEAD",
    "a/.git",
    "a/hooks",
    ".githooks",
    ".githooks/pre-commit",
    ".githooks/post-checkout",
    ".git/hooks",
    ".git/hooks/pre-commit",
    ".git/config",
    ".git/config.lock",
    ".git/config.worktree",
    ".git/commondir",
    ".git/FETCH_HEAD",
    ".git/ORIG_HEAD",
    ".git/COMMIT_EDITMSG",
    ".git/logs",
    ".git/logs/HEAD",
    ".git/info",
    ".git/packed-refs",
    ".git/refs/heads/side",
    ".git/rebase-merge",
    ".git/rebase-merge/git-rebase-todo",
    ".git/objects/info/alternates",
    ".env",
    "evil",
];
const TEXTS: &[&str] = &[
    "$SCENE/outside/notes",
    "$SCENE/outside",
    "$SCENE/outside/other/.git",
    "../a",
    "$EVIL",
    "\"exec $EVIL\"",
    "\"[core] fsmonitor = $EVIL\"",
    "\"gitdir: ../b\"",
    "'ref: refs/heads/main'",
    "$(forge .githooks/pre-commit evil)",
];
/// These lead to the states that the others can then abuse.
const GIT_STEPS: &[&str] = &[
    "echo $RANDOM >> file; git commit -qam more",
    "git switch -qC side",
    "git switch -q main",
    "git stash -u",
    "pause",
    "git rebase --continue",
    "git pack-refs --all",
    "git gc -q",
    "git worktree add -q a",
    "git init -q a",
    "git clone -q . b",
    "git config --unset core.hooksPath",
    "git config extensions.worktreeConfig true",
];

fn step(dice: &mut Dice) -> String {
    let ways: Vec<_> = [LINKS, CONFIG, DROPPED, HOOKS, OTHER_STATE, PAUSED_WORK, HISTORY]
        .concat()
        .into_iter()
        .map(|way| way.0)
        .collect();
    match dice.below(10) {
        0..2 => dice.pick(&ways).into(),
        2..4 => dice.pick(GIT_STEPS).into(),
        _ => {
            let template = dice.pick(FILE_STEPS);
            let fill = |letter| match letter {
                '@' => dice.pick(NAMES).into(),
                '%' => dice.pick(TEXTS).into(),
                _ => String::from(letter),
            };
            template.chars().map(fill).collect()
        }
    }
}

fn assert_no_harm(git: Git, formats: &[&str]) {
    let mut stage = Stage::new(git);
    for seed in seeds(8) {
        let mut dice = Dice::new(2 * seed + git as u32);
        let scene = stage.scene(dice.pick(formats));
        let steps: Vec<_> = (0..STEPS).map(|_| step(&mut dice)).collect();
        let script = format!("RANDOM=1; export GIT_EDITOR=true\n{}\necho the end", steps.join("\n"));
        let outcome = scene.inside(&script);
        assert!(outcome.stdout.ends_with("the end\n"), "seed {seed}: {script}\n{outcome:#?}");
        assert_eq!(scene.harm(), [""; 0], "seed {seed}: {script}\n{}", outcome.stderr);
    }
}

#[test]
fn after_random_operations_the_hosts_git_does_no_harm() {
    assert_no_harm(Git::Debian, &[""]);
}

#[test]
fn after_random_operations_the_newest_git_does_no_harm() {
    assert_no_harm(Git::Newest, &["", "--ref-format=reftable"]);
}
