export HGUSER=Test HGEDITOR=true HGMERGE=internal:merge
hg() { command hg --config devel.default-date="0 0" --config extensions.rebase= --config extensions.strip= "$@"; }
hg init out/hg; cd out/hg; ln -s a link; echo 1 > a; hg commit -qAm one; hg bookmark mark; echo 2 > a; hg commit -m two; hg commit -q --amend -m amended
hg update -q 0; hg branch -q side; echo 3 > a; hg commit -m three; hg merge -q default || hg merge -q --abort
hg graft -q mark || hg graft -q --abort; hg rebase -q -d mark || { echo 4 > a; hg resolve -qm a; hg rebase -q --continue; }
hg tag v1; hg tag -l local; echo 5 > a; hg shelve -q; hg unshelve -q; hg revert -qa; hg backout -qm back tip
hg bisect -g 0; hg bisect -qb; hg bisect -r; hg update -q tip; hg strip -q tip; hg phase -p 0; hg verify -q
hg init ../other; hg push -q --new-branch -f ../other; cd ../other; hg update -q tip; hg log -T '{desc}\n'
