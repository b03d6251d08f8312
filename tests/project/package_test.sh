#!/usr/bin/env bash
# The programs in tests/api build against the installed package, away from the checkout, with exceptions and RTTI on
# and off, and run.
set -euo pipefail
source_dir=$1 build_dir=$2 compiler=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build_dir" --prefix "$work/installed" >/dev/null
mv "$work/installed" "$work/moved"
cp -r "$source_dir/tests/api" "$work/host"
built_with=$(sed -n 's/^CMAKE_CXX_FLAGS:STRING=//p' "$build_dir/CMakeCache.txt")

for flags in "-O2 -Wall -Wextra -Werror" "-fno-exceptions -fno-rtti"; do
  cmake -S "$work/host" -B "$work/build" -DSPOOL_FROM=package -DCMAKE_PREFIX_PATH="$work/moved" \
    -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_FLAGS="$built_with $flags"
  cmake --build "$work/build"
  for program in "$work"/host/*.cc; do "$work/build/$(basename "$program" .cc)"; done
done

# A program pays for libcurl and MPI only if it asks for them.
if ldd "$work/build/train" | grep -E 'libcurl|libmpi'; then exit 1; fi
for part in mpi remote; do
  [[ -f $build_dir/libspool_$part.a ]] || continue
  cmake -S "$work/host/parts" -B "$work/$part" -DPART=$part -DCMAKE_PREFIX_PATH="$work/moved" \
    -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_FLAGS="$built_with"
  cmake --build "$work/$part"
  "$work/$part/host"
done
