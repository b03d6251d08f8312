#!/usr/bin/env bash
# Inside another project, Spool builds only its library, and leaves that project's settings and flags alone.
set -euo pipefail
source_dir=$1
export CXX=$3
# shellcheck source=tests/project/host.sh
source "$source_dir/tests/project/host.sh"

make_repository
for way in subdirectory fetch; do
  cmake -S "$work/host" -B "$work/$way" -DSPOOL_FROM=$way -DSPOOL_SOURCE="$work/repository" \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  commands=$work/$way/compile_commands.json
  grep -qx 'CMAKE_BUILD_TYPE:STRING=' "$work/$way/CMakeCache.txt" || fail "the host's build type changed"
  if grep -E 'gtest|fashion_mnist|spool_bench|spool_tests' "$commands"; then fail "more than the library is built"; fi
  host_command=$(grep '"command".*train\.cc' "$commands")
  if grep -E ' -(O|W|f|m|DEigen|DHWY|DNDEBUG)' <<<"$host_command"; then fail "the host's flags changed"; fi
done

# One instruction set takes half as long. The kernels are tested elsewhere.
build_and_run fetch -DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_SCALAR
