#!/usr/bin/env bash
# Runs each fuzz target whose name matches FUZZ for FUZZ_TIME. Arguments go to go test.
set -euo pipefail
failed=0
while IFS=: read -r file target; do
	[[ $target =~ ${FUZZ:-.} ]] || continue
	echo "== $(dirname "$file") $target"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "${FUZZ_TIME:-15s}" -fuzzminimizetime 20x "$@" "./$(dirname "$file")" ||
		failed=1
done < <(git grep --untracked -o -E '^func Fuzz[A-Za-z]+' -- '*_test.go' | sed 's/:func /:/')
exit "$failed"
