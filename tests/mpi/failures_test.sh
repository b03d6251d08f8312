#!/usr/bin/env bash
# Every rank learns why a collective has failed.
set -euo pipefail
# shellcheck source=tests/mpi/launch.sh
source "$1/tests/mpi/launch.sh"
tests=("$2/tests/spool_tests_mpi" --gtest_brief)

"${mpirun[@]}" -np 2 "${tests[@]}" --gtest_filter='MpiTest.NamesAStoppedRank'
# After a failure a rank does not finalize MPI, which mpirun would take for a crash.
"${mpirun[@]}" --mca orte_allowed_exit_without_sync 1 -np 3 "${tests[@]}" --gtest_filter='RankFailureTest.*'
timeout 120 "${mpirun[@]}" --mca orte_allowed_exit_without_sync 1 -np 2 "${tests[@]}" --gtest_filter='MpiExitTest.Tells*'
timeout 120 "${mpirun[@]}" -np 2 "${tests[@]}" --gtest_filter='MpiExitTest.Ends*'
SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 "${tests[@]}" --gtest_filter='SrunTest.Refuses*'
SLURM_NTASKS=2 SLURM_PROCID=0 "${tests[@]}" --gtest_filter='SrunTest.Accepts*'
