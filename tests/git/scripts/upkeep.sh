save a 1; git pack-refs --all; git branch -qD clash; git reflog expire --expire=now --all
git repack -qd; git repack -qadb --write-midx; git commit-graph write --reachable --split; git prune; git gc -q --prune=now
save a 2; git gc -q --cruft; save a 3; git repack -qd --geometric=2
for task in loose-objects incremental-repack commit-graph pack-refs prefetch gc; do git maintenance run --quiet --task=$task; done
git update-server-info; git fsck --lost-found > /dev/null; git bundle create -q out/bundle --all; git archive -o out/tar HEAD
git update-index --split-index; save a 4; git switch -q topic; show; git switch -q main; git update-index --no-split-index
git update-index --index-version 4 --untracked-cache; git status --short
git sparse-checkout set --sparse-index src; show; git switch -q topic; git worktree add -q out/sparse main; ls -A out/sparse
git sparse-checkout add .vscode; show; git sparse-checkout disable
