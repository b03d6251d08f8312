#!/usr/bin/env bash
# The tests pass on Windows, as far as MinGW and Wine can show.
set -euo pipefail
# shellcheck source=tests/platforms/suite.sh
source "$(dirname "$0")/suite.sh"

install_packages g++-mingw-w64-x86-64-posix lld-19 wine wine64
# GNU ld takes many minutes over the unit tests. Debian's MinGW ignores -fuse-ld, so lld takes the place of collect2.
linker=$root/build/mingw/linker
mkdir -p "$linker"
printf '#!/bin/sh\nexec ld.lld-19 "$@"\n' >"$linker/collect2"
chmod +x "$linker/collect2"
configure_preset mingw -DCMAKE_EXE_LINKER_FLAGS="-static -B'$linker'"
export WINEPREFIX=$build/wine WINEDEBUG=-all LC_ALL=C.UTF-8
wineboot --init 2>/dev/null
run_suite windows .exe wine
