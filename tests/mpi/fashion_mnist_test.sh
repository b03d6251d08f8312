#!/usr/bin/env bash
# Two processes train the example as one does. When one is killed or stopped, the job says so, ends, and can go on.
set -euo pipefail
# shellcheck source=tests/mpi/launch.sh
source "$1/tests/mpi/launch.sh"
example=("$2/examples/fashion_mnist" "--data=${FASHION_MNIST_DIR:-$("$1/scripts/fetch-fashion-mnist")}")

accuracy() { tee /dev/stderr | sed -n 's/^test accuracy //p'; }
close() { awk -v a="$1" -v b="$2" 'BEGIN { exit !(a >= 0.87 && (a - b) ^ 2 < 0.005 ^ 2) }' || fail "accuracy $1, not $2"; }

alone=$("${example[@]}" | accuracy)
close "$("${mpirun[@]}" -np 2 "${example[@]}" | accuracy)" "$alone"

# Sends rank 1 a signal in the second epoch, and expects the job to fail with these words.
interrupt() {
  local signal=$1 words=$2 status=0
  rm -f "$work/checkpoint"
  # shellcheck disable=SC2016 # The inner shell expands it.
  timeout 120 "${mpirun[@]}" -np 2 sh -c 'echo $$ >"$0/pid$OMPI_COMM_WORLD_RANK" && exec "$@"' "$work" \
    "${example[@]}" --checkpoint="$work/checkpoint" --timeout=5 >"$work/out" 2>&1 &
  until grep -q '^epoch 1/' "$work/out" || ! kill -0 $!; do sleep 0.01; done
  sleep 0.3
  kill "-$signal" "$(cat "$work/pid1")"
  wait $! || status=$?
  if ((status == 0 || status == 124)) || ! grep -qE "$words" "$work/out"; then fail "status $status, and: $(cat "$work/out")"; fi
  if ps -o stat= -p "$(cat "$work/pid0"),$(cat "$work/pid1")" | grep -qv Z; then fail "a rank outlived the job"; fi
}

interrupt KILL 'rank 1 .* signal 9'
"${example[@]}" --checkpoint="$work/checkpoint" >"$work/out"
grep '^resuming after' "$work/out"
close "$(accuracy <"$work/out")" "$alone"

interrupt STOP 'gave up after 5000 ms: rank 1 does not answer'
"${mpirun[@]}" -np 4 "${example[@]}" --checkpoint="$work/checkpoint" >"$work/out"
grep '^resuming after' "$work/out"
close "$(accuracy <"$work/out")" "$alone"
