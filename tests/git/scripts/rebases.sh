again() { show; git log --format=%s main..; git switch -qC work "$1"; }
git switch -qc work topic
git rebase -q main; again topic
git rebase -q -X theirs --signoff --committer-date-is-author-date main; again topic
GIT_SEQUENCE_EDITOR='sed -i "1s/pick/reword/; 2s/pick/edit/; 3s/pick/squash/"' git rebase -qi main
git commit -q --amend -m edited; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase --edit-todo
git rebase --continue; git rebase --continue; again topic
echo 3 > t; git commit -qa --fixup HEAD; echo 4 > t; git commit -qa --squash HEAD^; git rebase -qi --autosquash main; again topic
git branch part work^; git rebase -q --update-refs main; again topic
echo dirty >> src/a; git rebase -q --autostash main; git checkout -q src/a; again topic
git merge -q --no-edit clash~2; git rebase -qf --rebase-merges base; again topic
git switch -qc release/1.2 base; save r 1; git switch -q work; git merge -q --no-edit release/1.2; git rebase -q --rebase-merges main; again topic
git rebase -qf --root; again clash
conflicts git rebase main; git rebase --abort
conflicts git rebase main; git rebase --skip; again clash
conflicts git rebase main; resolve; git rebase --continue; again clash
