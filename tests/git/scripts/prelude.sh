# Comes before each of the other scripts. With fixed dates, the same work gives the same ids.
export GIT_AUTHOR_DATE='2020-01-01T00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00Z' GIT_EDITOR=true
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always

# Commits a file with one line.
save() { echo "$2" > "$1"; git add "$1"; git commit -qm "$1 $2"; }
# Runs a command that has to stop at a conflict.
conflicts() { ! "$@" > /dev/null && test -n "$(git ls-files --unmerged)"; }
resolve() { echo resolved > text; git add text; }
# Prints what differs from the index, and the bytes and mode of each tracked file.
show() { git status --porcelain; git ls-files -z | xargs -0 sh -c 'cksum "$@"; stat -c %a "$@"' - 2> /dev/null || true; }
