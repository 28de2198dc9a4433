again() { show; git log --format=%s main..; git switch -qC work main; }
git switch -qc work
git cherry-pick -x base..topic; git revert --no-edit HEAD~3..; again
conflicts git cherry-pick base..clash; git cherry-pick --abort
conflicts git cherry-pick -s base..clash; resolve; git cherry-pick --continue; again
git format-patch -q -o out/clash base..clash
conflicts git am -3 out/clash/*; git am --abort
conflicts git am -3 out/clash/*; resolve; git am --continue; again
git am -q out/clash/0001*; again
git diff base topic | git apply --index; git commit -qm applied; again
echo dirty >> src/a; echo new > new; git stash -qu; git switch -q topic; git stash apply -q; show
git stash push -qum second; git stash drop -q stash@{1}; git switch -q work; git stash pop -q; git clean -qf; git checkout -q .
git restore --source topic .; git stash -q; show; git stash pop -q; show; git stash -q; git stash branch stashed; git stash -q; git stash clear; git clean -qf
git bisect start topic plain; git bisect run grep -q one .envrc || true; git bisect log; git bisect reset
