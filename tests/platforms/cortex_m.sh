#!/usr/bin/env bash
# The firmware example fits a Cortex-M4 with 64 KB of flash, and under QEMU does what its graphs do on this machine.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
# shellcheck source=tests/project/firmware.sh
source "$root/tests/project/firmware.sh"

install_packages gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
configure
build firmware
mkdir -p "$build/cortex-m"
cd "$build/cortex-m"

example=$root/examples/firmware
export_firmware "$build/examples/firmware"
arm-none-eabi-gcc "${strict_c[@]}" -Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
  --specs=nano.specs -nostartfiles -T "$example/cortex_m4.ld" -Wl,--gc-sections,--print-memory-usage \
  -I . policy.c "$example"/{main,cortex_m4}.c -lm -o firmware.elf
rm -f got
timeout 300 qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none -chardev file,id=out,path=got \
  -semihosting-config enable=on,target=native,chardev=out -kernel firmware.elf
check_firmware
say "cortex-m: the firmware matches the host"
