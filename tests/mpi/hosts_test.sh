#!/usr/bin/env bash
# Training and remote devices across four hosts, over TCP, with a rank killed and a link cut. Each host is a network
# namespace, and a fifth has the switch and mpirun. It needs root.
set -euo pipefail
# shellcheck source=tests/mpi/launch.sh
source "$1/tests/mpi/launch.sh"
program=("$2/tests/spool_tests_hosts" "$work")
net=spool$$ subnet=10.77.0
# The program's timeout, and what a process may take to start or end beyond it, in seconds.
timeout=5 margin=2

stop_all() { for host in 0 1 2 3 switch; do ip netns pids "$net-$host" | xargs -r kill -KILL 2>/dev/null || true; done; }
clean_up() {
  stop_all
  for host in 0 1 2 3 switch; do ip netns delete "$net-$host" || true; done
  rm -rf "$work"
}
trap clean_up EXIT

switch=(ip -n "$net-switch")
ip netns add "$net-switch"
"${switch[@]}" link add switch up type bridge
"${switch[@]}" address add $subnet.100/24 dev switch
"${switch[@]}" link set lo up
for host in 0 1 2 3; do
  ip netns add "$net-$host"
  "${switch[@]}" link add "port$host" master switch up type veth peer name eth0 netns "$net-$host"
  ip -n "$net-$host" address add "$subnet.1$host/24" dev eth0
  for link in lo eth0; do ip -n "$net-$host" link set $link up; done
done

# Stands in for ssh. Open MPI tells hosts apart by their names.
cat >"$work/shell" <<END
#!/bin/sh
host=\${1#$subnet.1}
shift
exec ip netns exec $net-\$host unshare --uts sh -c "hostname host\$host; \$*"
END
chmod +x "$work/shell"

# Starts a job on so many hosts, with its output in $work/out. With recovery, mpirun leaves the survivors to Spool.
start() {
  local hosts
  hosts=$(seq -s, -f "$subnet.1%g" 0 $(($1 - 1)))
  rm -f "$work"/pid? "$work/out"
  # A host that is cut off cannot send its output through mpirun.
  # shellcheck disable=SC2016 # The inner shell expands it.
  ip netns exec "$net-switch" timeout 300 mpirun --allow-run-as-root --enable-recovery --bind-to none --host "$hosts" \
    --mca plm_rsh_agent "$work/shell" --mca plm_rsh_no_tree_spawn 1 --mca routed direct --mca pml ob1 --mca btl self,tcp \
    --mca btl_tcp_if_include $subnet.0/24 --mca oob_tcp_if_include $subnet.0/24 -x SPOOL_NUM_THREADS \
    sh -c 'exec "$@" >>"$0" 2>&1' "$work/out" "${program[@]}" "${@:2}" >"$work/mpirun" 2>&1 &
}
report() { fail "$1: $(cat "$work/out" "$work/mpirun")"; }
expect() { grep -qE "$1" "$work/out" || report "no line has \"$1\""; }
is_running() { ps -o stat= -p "$(<"$work/pid$1")" | grep -qv Z; }

run() {
  start "$@"
  wait $! || report "the job has failed"
  [[ $(grep -c ': done$' "$work/out") == "$1" ]] || report "not every rank is done"
}

# Runs a job on four hosts, and once it is ready, kills rank 2 or cuts its link. Every rank must then end in time.
interrupt() {
  start 4 "$2"
  until grep -qs '^rank 0: ready' "$work/out"; do
    kill -0 $! || report "the job has ended too soon"
    sleep 0.05
  done
  local since=${EPOCHREALTIME/./} took
  if [[ $1 == kill ]]; then kill -KILL "$(<"$work/pid2")"; else "${switch[@]}" link set port2 down; fi
  for rank in 0 1 2 3; do
    while took=$(((${EPOCHREALTIME/./} - since) / 1000)) && is_running $rank; do
      ((took < 1000 * (timeout + margin))) || report "rank $rank is still running"
      sleep 0.02
    done
  done
  echo "$2, $1: every rank has ended after $took ms"
  sort "$work/out" | grep -vE 'ready|starts at'
  { stop_all && wait $!; } 2>/dev/null || true
  "${switch[@]}" link set port2 up
}

run 4 train
run 4 cases "$1"/tests/reference/*.jsonl
for fault in kill cut; do
  rm "$work/checkpoint"
  interrupt $fault stall
  for rank in 0 1 3; do expect "^rank $rank: failed: .*rank 2 does not answer"; done
  run 3 train
  expect '^rank 0: starts at step 30$'

  interrupt $fault devices
  expect '^rank 0: .*rank 2 (does not answer|has left)'
  expect '^rank 0: goes on with 2$'
  for rank in 0 1 3; do expect "^rank $rank: done"; done
done
