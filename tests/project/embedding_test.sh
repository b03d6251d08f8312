#!/usr/bin/env bash
# Inside another project, Spool builds only its library, and leaves that project's settings and flags alone.
set -euo pipefail
source_dir=$1 compiler=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1"
  exit 1
}

for way in subdirectory fetch; do
  cmake -S "$source_dir/tests/api" -B "$work/$way" -DSPOOL_FROM=$way -DSPOOL_SOURCE="$source_dir" \
    -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  commands=$work/$way/compile_commands.json
  grep -qx 'CMAKE_BUILD_TYPE:STRING=' "$work/$way/CMakeCache.txt" || fail "the host's build type changed"
  if grep -E 'gtest|fashion_mnist|spool_bench|spool_tests' "$commands"; then fail "more than the library is built"; fi
  host_command=$(grep '"command".*train\.cc' "$commands")
  if grep -E ' -(O|W|f|m|DEigen|DHWY|DNDEBUG)' <<<"$host_command"; then fail "the host's flags changed"; fi
done

# One instruction set, and a folder at a time, take a fifth as long. The kernels are tested elsewhere.
cmake "$work/fetch" -DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_SCALAR -DCMAKE_UNITY_BUILD=ON
cmake --build "$work/fetch" --target contexts --parallel 2
"$work/fetch/contexts"
