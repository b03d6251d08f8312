#!/usr/bin/env bash
# Spool builds with conda-forge's newest Abseil, Eigen and Highway, and passes the reference cases. It needs micromamba.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

packages=$build/conda-packages
build=$build/conda
[[ -d $packages ]] || micromamba create -y -q -p "$packages" -c conda-forge libabseil eigen libhwy
micromamba list -p "$packages" | grep -E 'abseil|eigen|hwy'
# Its Abseil needs its own C++ runtime.
cmake_options=("${only_the_library[@]}" -DSPOOL_BUILD_CASES=ON -DCMAKE_PREFIX_PATH="$packages"
  -DCMAKE_EXE_LINKER_FLAGS="-L$packages/lib -Wl,-rpath,$packages/lib")
configure
build spool_cases
"$build/cases/spool_cases" "$root"/tests/reference/*.jsonl
