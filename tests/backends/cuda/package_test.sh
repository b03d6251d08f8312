#!/usr/bin/env bash
# A program builds against the installed spool::cuda, starts without NVIDIA's libraries, and goes on without a GPU.
set -euo pipefail
source_dir=$1 build_dir=$2 compiler=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build_dir" --prefix "$work/installed" >/dev/null
cmake -S "$source_dir/tests/backends/cuda/package" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/installed" \
  -DCMAKE_CXX_COMPILER="$compiler"
cmake --build "$work/build"
if readelf --dynamic "$work/build/host" | grep -E 'libcu|libnv'; then exit 1; fi
CUDA_VISIBLE_DEVICES='' "$work/build/host" | grep '^EnableCuda: there is no NVIDIA'
"$work/build/host"
