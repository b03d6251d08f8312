#!/usr/bin/env bash
# With fetched dependencies, an installed Spool gives programs that need only the C and C++ runtimes.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
source_dir=$root
# shellcheck source=tests/project/host.sh
source "$root/tests/project/host.sh"

build=$build/fetched
cmake_options=(-DSPOOL_FETCH_DEPENDENCIES=ON "${only_the_library[@]}" -DCMAKE_UNITY_BUILD=ON)
configure
build all
cmake --install "$build" --prefix "$work/installed" >/dev/null
build_and_run static -DSPOOL_FROM=package -DCMAKE_PREFIX_PATH="$work/installed" -DCMAKE_BUILD_TYPE=Release
if ldd "$work/static/train" | grep -vE 'vdso|ld-linux|lib(c|m|gcc_s|stdc\+\+)\.so'; then fail "it needs more"; fi
strip "$work/static/train"
echo "train is $(stat -c %s "$work/static/train") bytes"
