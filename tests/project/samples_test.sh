#!/usr/bin/env bash
# The C++ samples in the README and the manual compile, and their links lead somewhere.
set -euo pipefail
source_dir=$1 build_dir=$2 compiler=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$source_dir"

# A sample that defines a function goes in a namespace, and any other in a function.
awk -v includes="$work/includes.h" '
  /^```cpp/ { inside = 1; body = "#line " FNR + 1 " \"" FILENAME "\"\n"; opening = "void Sample" ++count "() {"; next }
  inside && /^```/ { inside = 0; print opening "\n" body "}" }
  inside && /^#include/ { print > includes; $0 = "" }
  inside && /^[A-Za-z:]+ [A-Za-z]+\([^=]*\) \{/ { opening = "namespace sample" count " {" }
  inside { body = body $0 "\n" }
  END { exit count < 20 }' README.md docs/*.md >"$work/samples.cc"
echo 'using MPI_Comm = struct Group*;' >"$work/mpi.h"
read -ra eigen <<<"$(pkg-config --cflags eigen3)"
"$compiler" -std=c++20 -fsyntax-only "${eigen[@]}" -I "$build_dir/include" -I "$work" -include tests/project/samples.h \
  -include "$work/includes.h" "$work/samples.cc"

grep -oHE '\]\([a-zA-Z./-]*(#[a-z-]+)?\)' ./*.md docs/*.md | while IFS=':(#)' read -r page _ file heading; do
  target=${file:+$(dirname "$page")/$file}
  target=${target:-$page}
  if [[ ! -f $target ]] || { [[ $heading ]] && ! grep -qiE "^#+ ${heading//-/[ -]}\$" "$target"; }; then
    echo "$page links to $file#$heading, which is not there"
    exit 1
  fi
done
