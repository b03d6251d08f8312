#!/usr/bin/env bash
# The example reaches its accuracy, and explains bad flags and bad data.
set -euo pipefail
source_dir=$1 example=$2/examples/fashion_mnist
data=${FASHION_MNIST_DIR:-$("$source_dir/scripts/fetch-fashion-mnist")}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1"
  exit 1
}

reaches() {
  local least=$1
  shift
  "$example" --data="$data" "$@" | tee "$work/out"
  if grep -q $'[\r\033]' "$work/out"; then fail "control characters in output that is not a terminal"; fi
  tail -n 1 "$work/out" | grep -xE 'test accuracy 0\.[0-9]{4}' | awk -v least="$least" '$3 >= least { ok = 1 } END { exit !ok }' ||
    fail "the last line does not show an accuracy of $least"
}

refuses() {
  local text=$1 status=0
  shift
  "$example" "$@" 2>"$work/err" || status=$?
  if ((status != 1)) || ! grep -qF -- "$text" "$work/err"; then fail "$*: status $status, and: $(cat "$work/err")"; fi
}

reaches 0.87
reaches 0.89 --model=cnn --epochs=2

SPOOL_COMPILE=0 reaches 0.8 --epochs=1

# Ctrl-C at some step, and then the same command again, ends with the same bits as a run that was left alone.
"$example" --data="$data" --epochs=3 --checkpoint="$work/whole" >/dev/null
status=0
"$example" --data="$data" --epochs=3 --checkpoint="$work/stopped" >"$work/out" 2>"$work/err" &
until [[ -f $work/stopped ]] || ! kill -0 $!; do sleep 0.01; done
sleep 0.1
kill -INT $!
wait $! || status=$?
if ((status != 130)) || ! grep -q 'run the same command to go on' "$work/err"; then fail "Ctrl-C gave status $status"; fi
"$example" --data="$data" --epochs=3 --checkpoint="$work/stopped" | grep '^resuming after'
cmp "$work/whole" "$work/stopped"
refuses "not in the run" --data="$data" --model=cnn --checkpoint="$work/whole"

[[ $("$example" --help) == *--epochs* ]] || fail "--help does not list the flags"
refuses "--model must be mlp or cnn" --model=rnn
refuses "--epochs must not be negative" --epochs=-1
refuses "Unknown command line flag 'epoch'" --epoch=1
refuses 'train-images-idx3-ubyte.gz": No such file or directory' --data="$work"
head -c 100000 "$data/train-images-idx3-ubyte.gz" >"$work/train-images-idx3-ubyte.gz"
refuses "the file is cut off" --data="$work"
gzip -dc "$data/t10k-images-idx3-ubyte.gz" >"$work/train-images-idx3-ubyte"
cp "$data/train-labels-idx1-ubyte.gz" "$work"
refuses "but found u8[10000,28,28] and u8[60000]" --data="$work"
