for branch in topic plain main; do git switch -q $branch; show; done
git checkout -q --detach topic; git checkout -q -; git switch -q --orphan empty; git switch -q main
git restore --source topic .; show; git restore .
git checkout -q topic -- .vscode .husky; git restore --staged --worktree .
rm -r .vscode .husky .envrc; rm -f .env.test; git checkout -q .; show
save a 1; git commit -q --amend -m amended --trailer Key=value; git mv a b; git commit -qm moved; git rm -q b; git commit -qm removed
echo more >> src/a; echo y | git add -p > /dev/null; git commit -qm part src/a
git reset -q --hard topic; git reset -q --soft main@{1}; git reset -q; show; git reset -q --hard; git clean -qfd
git merge -q --no-edit topic; show; git reset -q --keep HEAD^
git merge -q --squash topic; git commit -q; git reset -q --merge HEAD^
git config rerere.enabled true
conflicts git merge clash; git merge --abort
conflicts git merge clash; resolve; git commit -q; git reset -q --hard HEAD^
conflicts git merge clash; cat text; git merge --abort
echo dirty >> src/a; git merge -q --autostash --no-edit topic; git checkout -q src/a
git branch side; git branch -c side copy; git branch -m side fix/config; git branch -qD copy; git branch -qu origin/topic fix/config
git tag light; git tag -am note v1; git tag -d light
git notes add -m one; git notes --ref other add -m two; git notes merge -q -s union other; git notes show
echo types | tee .env.d.ts > .env.schema; echo '.env.test eol=crlf' > .gitattributes; git add .; git commit -qm dotenv
rm .env.test; git checkout -q .; show
