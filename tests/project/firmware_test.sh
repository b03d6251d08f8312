#!/usr/bin/env bash
# The firmware example's C, built for this machine, does what its graphs do.
set -euo pipefail
example=$1/examples/firmware
# shellcheck source=tests/project/firmware.sh
source "$1/tests/project/firmware.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

export_firmware "$2/examples/firmware"
cc "${strict_c[@]}" -O2 -I . policy.c "$example"/{main,host}.c -lm -o firmware
./firmware >got
check_firmware
