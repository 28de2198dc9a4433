git lfs track '*.bin'; git add .; save a.bin 1; git switch -q topic; git switch -q main; cat a.bin; git lfs ls-files
git push -q; git lfs prune > /dev/null
