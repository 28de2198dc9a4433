git fetch -q; save a 1; git push -q; git switch -qc new; git push -qu origin new; git tag v1; git push -q --tags
git clone -q remote.git out/copy; (cd out/copy; show; git switch -q topic; show; git switch -q main; save b 1; git push -q)
git switch -q main; save a 2; git pull -q --rebase; git push -q --force-with-lease; git push -q origin :new; git fetch -q --prune
git remote add fork fork.git; git fetch -q --all; git switch -qc theirs --no-track fork/clash; git pull -q fork clash; git push -q fork main:config
git switch -q main; git remote set-head fork -a; git remote rename fork other; git remote remove other
git clone -q . out/local; git clone -q --depth 1 "file://$PWD/remote.git" out/shallow; git -C out/shallow fetch -q --unshallow
git init -q out/fresh; (cd out/fresh; save a 1; git init -q --bare r.git; git remote add origin r.git; git push -qu origin HEAD; git pull -q)
git clone -q --bare . out/bare.git; git clone -q . /tmp/elsewhere-$$; rm -rf /tmp/elsewhere-$$
(cd out/shallow; show)
