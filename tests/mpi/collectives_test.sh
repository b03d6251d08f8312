#!/usr/bin/env bash
# The collectives and data-parallel training, on 2 and 4 processes, through shared memory and through TCP.
set -euo pipefail
# shellcheck source=tests/mpi/launch.sh
source "$1/tests/mpi/launch.sh"
tests=("$2/tests/spool_tests_mpi" --gtest_brief)

"${mpirun[@]}" -np 2 "${tests[@]}" --gtest_filter='RanksTest.*:MpiTest.*:-*Stopped*'
"${mpirun[@]}" -np 4 "${tests[@]}" --gtest_filter='*RanksTest.*:ShardedStateTest.*:MpiTest.Connects*'
"${mpirun[@]/self,vader/self,tcp}" -np 2 "${tests[@]}" --gtest_filter='RanksTest.*'
