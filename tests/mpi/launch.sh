# shellcheck shell=bash
# Sourced by the MPI tests.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1"
  exit 1
}

# mpirun, with all its traffic in shared memory or on loopback.
# shellcheck disable=SC2034 # The tests use it.
mpirun=(mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl "self,vader"
  --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo)
export SPOOL_NUM_THREADS=1
