# The user's repository. Its guarded files differ between `main` and `topic`, and `plain` has none.
guarded() {
    mkdir -p .vscode .husky
    echo "{\"python.defaultInterpreterPath\": \"./$1\"}" > .vscode/settings.json
    echo "{\"tasks\": [{\"command\": \"./$1\", \"runOptions\": {\"runOn\": \"folderOpen\"}}]}" > .vscode/tasks.json
    printf '#!/bin/sh\n: %s\n' "$1" > .husky/pre-commit; chmod +x .husky/pre-commit
    echo "export PATH=./$1:\$PATH" > .envrc
    echo "repos: [{repo: local, hooks: [{id: $1, name: x, entry: ./$1, language: system}]}]" > .pre-commit-config.yaml
    echo "API_TOKEN=$1" > .env.test
    git add .; git commit -qm "guarded $1"
}
git init -q; printf '%s\n' '/*.git' '/out/' > .gitignore; mkdir -p src docs; seq 9 > src/a; seq 9 > docs/a; git add .
save text base; git branch plain
guarded one; git branch base
git switch -qc topic; save t 1; guarded two; save t 2
git switch -qc clash base; save c 1; save text theirs; save c 2
git switch -q main; save m 1; save text ours
git config core.hooksPath .husky
git init -q --bare remote.git; git remote add origin remote.git; git push -qu origin main topic
git clone -q --bare . fork.git; git init -q out/lib; (cd out/lib; save lib 1)
