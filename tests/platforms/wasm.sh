#!/usr/bin/env bash
# The tests pass as WebAssembly under Node, and the browser example learns in Chromium.
set -euo pipefail
# shellcheck source=tests/platforms/suite.sh
source "$(dirname "$0")/suite.sh"

emscripten=${XDG_CACHE_HOME:-$HOME/.cache}/spool/emscripten-4.0.9
if [[ ! -x $emscripten/bin/emcc ]]; then
  say "Installing Emscripten from conda-forge in $emscripten, with micromamba"
  micromamba create -y -q -p "$emscripten" -c conda-forge emscripten=4.0.9
fi
# That package brings a Binaryen which is too old for it to optimise with.
binaryen=${emscripten%/*}/binaryen-121
[[ -x $binaryen/bin/wasm-opt ]] || micromamba create -y -q -p "$binaryen" -c conda-forge binaryen=121
export PATH=$emscripten/bin:$PATH CONDA_PREFIX=$emscripten EM_BINARYEN_ROOT=$binaryen
toolchain=(--toolchain "$(em-config EMSCRIPTEN_ROOT)/cmake/Modules/Platform/Emscripten.cmake")

configure_preset wasm-threads "${toolchain[@]}"
run_suite wasm .js node
build browser
with_threads=$build/examples/browser

configure_preset wasm "${toolchain[@]}" -DSPOOL_BUILD_TESTS=OFF
build browser
cp "$with_threads"/classifier_threads.{js,wasm} "$build/examples/browser"
install_packages chromium chromium-driver python3-selenium
/usr/bin/python3 -B "$root/tests/platforms/browser.py" "$build/examples/browser" "$build/screenshot.png"
