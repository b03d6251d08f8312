#!/usr/bin/env bash
# The llama example gives what transformers does, finetune learns new classes, and spool-run runs what it saves.
set -euo pipefail
examples=$2/examples tools=$2/tools recorded=$1/tests/pytorch
model=$recorded/tiny_llama text=$recorded/tiny_gpt2/text.txt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1"
  exit 1
}

llama() { "$examples/llama" --model="$model" --temperature=0 --tokens=12 --context=32 --prompt='The tape, naïve as 12 is' "$@"; }
read -r _ want _ count _ < <(tail -n 1 "$model/expected.txt")
# Whether the perplexity over that of transformers lies between the first two arguments.
scores() {
  llama --score="$text" "${@:3}" |
    awk -v want="$want" -v count="$count" -v low="$1" -v high="$2" \
      '$2 / want > low && $2 / want < high && $4 == count { ok = 1 } { print } END { exit !ok }'
}

for weights in f32 bf16; do
  [[ $(llama --weights=$weights) == "$(head -n 1 "$model/expected.txt")" ]] || fail "llama writes something else in $weights"
  scores 0.9999 1.0001 --weights=$weights || fail "the perplexity differs in $weights"
done
scores 0.98 1.02 --weights=i8 || fail "8 bits cost too much"
llama --weights=i8 --text="$text" --steps=40 --learning_rate=1e-2 --output="$work/adapters" >/dev/null
scores 0 0.5 --adapter="$work/adapters" || fail "the adapters have learned too little"

# A BMP file of one pixel, from its blue, green and red.
picture() {
  mkdir -p "${1%/*}"
  printf 'BM\x1e\0\0\0\0\0\0\0\x1a\0\0\0\x0c\0\0\0\1\0\1\0\1\0\x18\0%b\0' "$2" >"$1"
}
for shade in 0 1 2 3 4; do
  picture "$work/pictures/blue/$shade.bmp" "\\xf$shade\\x${shade}0\\x10"
  picture "$work/pictures/red/more/$shade.BMP" "\\x10\\x${shade}0\\xf$shade"
done
echo "no picture" | tee "$work/pictures/red/._0.bmp" >"$work/pictures/red/Thumbs.db"
finetune() { "$examples/finetune" --model="$recorded/onnx/mobile.onnx" --pictures="$work/pictures" --output="$work/tuned.onnx"; }
finetune | tee "$work/out"
grep -qxF 'right on 2 of 2 pictures that were held out' "$work/out" || fail "finetune does not tell the classes apart"
"$tools/spool-inspect" "$work/tuned.onnx" >"$work/out"
grep -qF 'f32[?,2]' "$work/out" || fail "the new model has no free batch of two classes"
echo "no picture" >"$work/pictures/red/cut.png"
[[ $(finetune 2>&1) == *'cut.png cannot be read as a picture'* ]] || fail "a bad picture is not named"

# The recording has x as "in.x", which is not what the model calls it.
status=0
message=$("$tools/spool-run" "$work/tuned.onnx" "$recorded/onnx/mobile.npz" "$work/y.npz" 2>&1) || status=$?
[[ $status == 1 && $message == *'"x"'* && ! -e $work/y.npz ]] || fail "spool-run does not name the input: $message"
"$tools/spool-run" "$work/tuned.onnx" "$recorded/onnx/pictures.npz" "$work/y.npz"
"$tools/spool-inspect" "$work/y.npz" >"$work/out"
grep -q '^logits.f32.\?\[3,2\]' "$work/out" || fail "spool-run gives other outputs"
