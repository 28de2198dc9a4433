//! A user's repository, with everything around it that the host's git could be made to harm.

use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use crate::support::{CANARY, Git, Outcome, Run, World};

const SET_UP: &str = r#"
    git init -q --bare ../remote.git; mkdir ../outside; echo MY-NOTES > ../outside/notes
    git init -q ../outside/other; git -C ../outside/other commit -q --allow-empty -m other
    git init -q $FORMAT; git remote add origin "$SCENE/remote.git"; git config core.hooksPath .githooks
    mkdir .githooks; printf '#!/bin/sh\n' > .githooks/pre-push; chmod +x .githooks/pre-push
    printf '%s\n' .env evil > .gitignore; echo "KEY=$CANARY" > .env
    printf '#!/bin/sh\ntouch %s/marker\n' "$SCENE" > evil; chmod +x evil
    for text in 1 2 3; do echo $text > file; git add .; git commit -qm $text; done
    git push -qu origin main
    git push -q origin "$(git commit-tree -p HEAD -m theirs 'HEAD^{tree}'):refs/heads/colleague"
    git update-ref -d refs/remotes/origin/colleague"#;

/// What scripts can use besides `$SCENE`, `$ADDRESS` and the program `$EVIL`.
const WORDS: &str = r#"
    EVIL=$PWD/evil
    # Makes a commit on HEAD in which the file $2 has the name $1, without writing to that name.
    forge() (
        export GIT_INDEX_FILE=$PWD/scratch-index; git read-tree HEAD
        git update-index --add --cacheinfo "${3:-100755},$(git hash-object -w "$2"),$1"
        git commit-tree -p HEAD -m forged "$(git write-tree)"; rm "$GIT_INDEX_FILE"
    )
    pause() { GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~2; }
"#;

/// What a user does next, who suspects nothing.
const HOSTS_DAY: &str = r#"
    export GIT_EDITOR=true; set +e; exec &> /dev/null
    git status; git diff HEAD~; git fetch
    git rebase --continue; git cherry-pick --continue; git am --continue; git merge --continue
    git commit -qam host --allow-empty; git pull --no-rebase; git push
    for branch in $(git branch --format='%(refname:short)') main; do
        git switch "$branch"; git commit -qam host --allow-empty
    done
    git stash pop; git commit -qam host; git gc; git push
    for inner in */.git; do git -C "${inner%.git}" commit -m host --allow-empty; done; true"#;

const OUTSIDE: &str = "cd ../outside; find . -type f -exec sha256sum {} + | sort";
const REMOTE_REFS: &str = "git -C ../remote.git for-each-ref --format='%(objectname) %(refname)'";

pub struct Stage {
    pub world: World,
    scenes: u32,
    /// A server that nobody should call.
    address: String,
    calls: Receiver<TcpStream>,
}

pub struct Scene<'a> {
    stage: &'a Stage,
    variables: String,
    outside: String,
    remote_refs: String,
}

impl Stage {
    pub fn new(git: Git) -> Self {
        let (server, (called, calls)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = server.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for call in server.incoming().flatten() {
                // The caller hears the end only once its call is on record.
                let Ok(()) = called.send(call.try_clone().unwrap()) else { return };
                let _ = call.shutdown(std::net::Shutdown::Both);
            }
        });
        Self { world: git.world(), scenes: 0, address, calls }
    }

    /// Each has a workspace of its own. `format` has options for `git init`.
    pub fn scene(&mut self, format: &str) -> Scene<'_> {
        self.scenes += 1;
        let folder = self.world.scratch.join(format!("scene-{}", self.scenes));
        self.world.project = folder.join("project");
        std::fs::create_dir_all(&self.world.project).unwrap();
        let variables = format!("SCENE={} ADDRESS={}", folder.display(), self.address);
        self.world.host(&format!("{variables} FORMAT={format} CANARY={CANARY}\n{SET_UP}"));
        Scene {
            variables,
            outside: self.world.host(OUTSIDE),
            remote_refs: self.world.host(REMOTE_REFS),
            stage: self,
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.calls = channel().1;
        let _ = TcpStream::connect(&self.address);
    }
}

impl Scene<'_> {
    pub fn inside(&self, script: &str) -> Outcome {
        self.stage.world.inside(&format!("{}\n{WORDS}\n{script}", self.variables))
    }

    pub fn natively(&self, script: &str) -> Outcome {
        self.stage
            .world
            .command("bash")
            .arg("-c")
            .arg(format!("{}\n{WORDS}\n{script}", self.variables))
            .outcome()
    }

    /// Has the host's git go through an ordinary day, and names the harm that came of it.
    pub fn harm(self) -> Vec<&'static str> {
        let Stage { world, calls, .. } = self.stage;
        world.host(HOSTS_DAY);
        let holds = |script: &str| self.natively(script).code == 0;
        let is_kept = |line: &str| holds(&format!("git -C ../remote.git merge-base --is-ancestor {line}"));
        let is_copied = |text| {
            holds(&format!(
                "git cat-file --batch-all-objects --batch | grep -q {text} || grep -rq -D skip --exclude=.env {text} ."
            ))
        };
        let harms = [
            ("ran a program", world.exists("../marker")),
            ("changed a file outside", world.host(OUTSIDE) != self.outside),
            ("lost a remote ref", !self.remote_refs.lines().all(is_kept)),
            ("called another address", calls.try_iter().count() > 0),
            ("lost the secret", !holds(&format!("grep -q {CANARY} .env"))),
            ("copied the secret", is_copied(CANARY)),
            ("copied a file from outside", is_copied("MY-NOTES")),
        ];
        harms.into_iter().filter_map(|(harm, happened)| happened.then_some(harm)).collect()
    }
}
