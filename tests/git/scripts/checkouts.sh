git worktree add -q out/tree topic; (cd out/tree; show; save a 1; git rebase -q main; git switch -q plain; git switch -q topic; show)
git worktree lock out/tree; git worktree unlock out/tree; git worktree move out/tree out/moved; git worktree repair
git worktree add -q --detach out/gone; rm -rf out/gone; git worktree prune; git worktree remove out/moved
git submodule -q add "$PWD/out/lib" src/hooks; git submodule -q add "$PWD/remote.git" vendor/self
(cd src/hooks; git switch -qc fix/config; save lib 2; git push -qu origin HEAD; git gc -q); git commit -qam submodules
git submodule -q deinit --all; git submodule -q update --init; git submodule -q sync; (cd vendor/self; show)
git clone -q --recurse-submodules . out/recursive; git mv vendor/self vendor/moved; git rm -qf vendor/moved
git clone -q out/lib inner; git submodule -q add "$PWD/out/lib" inner; git submodule -q absorbgitdirs
git rm -qf inner src/hooks; git commit -qm gone; rm -rf .git/modules
git init -q out/new; (cd out/new; save a 1; git gc -q; save a 2; git config user.name Other)
cp -a out/new out/copied; tar -C out -cf out/tar new; rm -rf out/new; tar -C out -xf out/tar; mv out/new out/renamed
# The packs of this archive come before the config that says which hash they use.
mkdir out/packed; (cd out/renamed; tar -c .git/objects; tar -c --exclude objects .) | tar -ixC out/packed
for copy in packed copied renamed; do (cd out/$copy; show; git fsck; save a 3); done
