#!/usr/bin/env bash
# The Conan recipe builds a package, which the programs in tests/api find and use.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
source_dir=$root
# shellcheck source=tests/project/host.sh
source "$root/tests/project/host.sh"

install_packages g++ cmake make python3-venv
venv=${XDG_CACHE_HOME:-$HOME/.cache}/spool/conan-2.21.0
if [[ ! -x $venv/bin/conan ]]; then
  say "Installing Conan in $venv"
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet conan==2.21.0
fi
export CONAN_HOME=$work/conan PATH=$venv/bin:$PATH
# Conan writes CMakeUserPresets.json into the current folder, where it would outlive the presets that it names.
cd "$work"
conan profile detect >/dev/null
conan create "$root" --no-remote -s compiler.cppstd=20
conan install --requires 'spool/[*]' --no-remote -s compiler.cppstd=20 -g CMakeToolchain --output-folder "$work/toolchain"
build_and_run from_conan -DSPOOL_FROM=package -DCMAKE_BUILD_TYPE=Release --toolchain "$work/toolchain/conan_toolchain.cmake"
say "conan: the package works"
