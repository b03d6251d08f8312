#!/usr/bin/env bash
# The gpt2 example gives what transformers does, ppo reaches its return, pinn is on its way to the solution, ilqr
# swings its pole up, calibrate finds its parameters, and logging_device logs.
set -euo pipefail
examples=$2/examples model=$1/tests/pytorch/tiny_gpt2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1"
  exit 1
}

gpt2() { "$examples/gpt2" --steps=10 --batch=2 --context=32 --temperature=0 --tokens=12 --prompt='The tape' "$@"; }

gpt2 --model="$model" --text="$model/text.txt" --output="$work/tuned" | grep -v '^saved' >"$work/out"
paste -d '\n' "$work/out" "$model/expected.txt" | awk 'NR % 2 { got = $0; loss = $4; next }
  $1 == "step" ? (loss - $4) ^ 2 > 1e-6 : got != $0 { print "got " got ", not " $0; bad = 1 } END { exit bad }'
[[ $(gpt2 --model="$work/tuned") == "$(tail -n 1 "$model/expected.txt")" ]] || fail "the saved model writes something else"

# With a stale index beside it, and the tied embeddings under their other name.
echo '{"weight_map": {"wte.weight": "gone.safetensors"}}' >"$work/tuned/model.safetensors.index.json"
LC_ALL=C sed -i 's/"transformer.wte.weight"/"lm_head.weight"        /' "$work/tuned/model.safetensors"
grep -q lm_head.weight "$work/tuned/model.safetensors"
[[ $(gpt2 --model="$work/tuned") == "$(tail -n 1 "$model/expected.txt")" ]] || fail "the renamed model writes something else"

sed 's/$/\r/' "$model/text.txt" | iconv -f UTF-8 -t UTF-16 >"$work/windows.txt"
gpt2 --model="$model" --text=<(cat "$work/windows.txt") | diff - "$work/out"
printf 'fine\ncaf\xe9\n' >"$work/latin.txt"
[[ $(gpt2 --model="$model" --text="$work/latin.txt" 2>&1) == *'line 2: this is not UTF-8'* ]] || fail "Latin-1 is not refused"

for seed in 0 1 2 3 4; do
  "$examples/ppo" --seed=$seed | tail -n 1 | tee "$work/out"
  awk '/^mean return/ && $3 >= 475 { ok = 1 } END { exit !ok }' "$work/out" || fail "ppo falls short with seed $seed"
done

"$examples/pinn" --iterations=300 --picture="$work/burgers.png" | tee "$work/out"
tail -n 1 "$work/out" | awk '/^relative error/ && $3 < 0.05 { ok = 1 } END { exit !ok }' || fail "pinn does not converge"
[[ $(head -c 4 "$work/burgers.png" | tail -c 3) == PNG ]] || fail "pinn drew no picture"

"$examples/ilqr" --picture="$work/swing_up.svg" | tee "$work/out"
tail -n 1 "$work/out" | awk '/^final distance/ && $3 < 0.05 { ok = 1 } END { exit !ok }' || fail "ilqr misses the goal"
grep -q '<polyline' "$work/swing_up.svg" || fail "ilqr drew no picture"

"$examples/calibrate" --picture="$work/fit.svg" | tee "$work/out"
tail -n 1 "$work/out" | awk '/^worst miss/ && $3 < 3 { ok = 1 } END { exit !ok }' || fail "calibrate misses a parameter"
grep -q '<polyline' "$work/fit.svg" || fail "calibrate drew no picture"

"$examples/logging_device" | tee "$work/out"
grep -qxF 'log:0: Sum(f32[3]) {axes=[0], keep_dims=false} -> f32[]' "$work/out" || fail "the logging device missed an op"
[[ $(tail -n 1 "$work/out") == 'the gradient, on cpu:0, is f32[3] [2, 4, 6]' ]] || fail "the logging device lost the gradient"
