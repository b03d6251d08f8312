# shellcheck shell=bash
# Sourced by the scripts that run the tests on another platform.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup.sh"

# Configures build/PRESET, with the tests: configure_preset PRESET [OPTION...]
configure_preset() {
  build=$root/build/$1
  cmake_options=(--preset "$1" -DSPOOL_BUILD_TESTS=ON -DSPOOL_INSTALL=OFF "${@:2}")
  needs_cudnn=false
  configure
}

# Runs the unit tests, the program of the manual's names and the reference cases: run_suite NAME SUFFIX [LAUNCHER...]
# NAME.left_out has a filter on each line, and then why those tests do not apply.
run_suite() {
  local left_out=$root/tests/platforms/$1.left_out suffix=$2 launcher=("${@:3}") shards filter
  build spool_portable_tests
  filter=$(awk '{ print $1 }' "$left_out" | paste -sd:)
  shards=$(getconf _NPROCESSORS_ONLN)
  seq 0 $((shards - 1)) | xargs -P "$shards" -I SHARD_NUMBER env GTEST_TOTAL_SHARDS="$shards" GTEST_SHARD_INDEX=SHARD_NUMBER \
    "${launcher[@]}" "$build/tests/spool_tests$suffix" --gtest_brief --gtest_filter="-$filter"
  "${launcher[@]}" "$build/tests/spool_compatibility$suffix" "$root/tests/compatibility/files"
  "${launcher[@]}" "$build/cases/spool_cases$suffix" "$root"/tests/reference/*.jsonl
  say "$1: passed. The tests of CUDA, MPI, URLs, malloc, the fuzz targets and whole programs run only on the host."
  say "Those that need Linux's own calls or a C compiler at run time are not compiled for Windows or WebAssembly."
  if [[ -s $left_out ]]; then say "It also leaves out:" && cat "$left_out" >&2; fi
}
