#!/usr/bin/env bash
# The tests pass on aarch64, under qemu-user.
set -euo pipefail
# shellcheck source=tests/platforms/suite.sh
source "$(dirname "$0")/suite.sh"

install_packages g++-aarch64-linux-gnu qemu-user
configure_preset aarch64
CC=aarch64-linux-gnu-gcc run_suite aarch64 "" qemu-aarch64 -L /usr/aarch64-linux-gnu
