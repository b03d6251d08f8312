#!/usr/bin/env bash
# The reference cases pass on aarch64, under qemu-user.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

install_packages g++-aarch64-linux-gnu qemu-user
build=$build/aarch64
cmake_options=("${only_the_library[@]}" -DSPOOL_BUILD_CASES=ON -DSPOOL_FETCH_DEPENDENCIES=ON -DSPOOL_INSTALL=OFF
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static)
configure
build spool_cases
qemu-aarch64 "$build/cases/spool_cases" "$root"/tests/reference/*.jsonl
