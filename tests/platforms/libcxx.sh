#!/usr/bin/env bash
# The tests pass with Clang and its own standard library, which macOS and Android use.
set -euo pipefail
# shellcheck source=tests/platforms/suite.sh
source "$(dirname "$0")/suite.sh"

install_packages clang-19 libc++-19-dev libc++abi-19-dev
configure_preset libcxx
run_suite libcxx ""
