#!/usr/bin/env bash
# Remote devices in other processes, through shared memory and through TCP, and the pipeline example.
set -euo pipefail
# shellcheck source=tests/mpi/launch.sh
source "$1/tests/mpi/launch.sh"
tests=("$2/tests/spool_tests_mpi" --gtest_brief)

"${mpirun[@]}" -np 3 "${tests[@]}" --gtest_filter='RemoteTest.*'
"${mpirun[@]/self,vader/self,tcp}" -np 3 "${tests[@]}" --gtest_filter='RemoteTest.*'

# The test ends by killing the server that it has stopped, so the job's own status says nothing.
timeout 120 "${mpirun[@]}" --enable-recovery -np 3 "${tests[@]}" --gtest_filter='MpiTest.*StoppedServer*' >"$work/out" 2>&1 || true
[[ $(grep -c PASSED "$work/out") == 2 && $(<"$work/out") != *FAILED* ]] || fail "$(cat "$work/out")"

"${mpirun[@]}" -np 3 "$2/examples/pipeline" | tee "$work/out"
awk '/^accuracy/ && $2 > 0.95 { ok = 1 } END { exit !ok }' "$work/out" || fail "the pipeline has learned too little"
