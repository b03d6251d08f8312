# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and builds in build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

# Without this, ccache keeps no file that uses a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

say() { printf '%s\n' "$*" >&2; }

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "That needs root, and there is no sudo. As root, run: $*"
    return 1
  fi
}

# Installs those of the Debian packages that are missing. Without apt, it is left to the user.
install_packages() {
  has_apt || return 0
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing with apt-get: ${missing[*]}"
  # One unreachable source need not stop the rest.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

needs_cudnn=true
# Installs what the build needs, and configures build/.
configure() {
  install_packages g++ cmake ninja-build ccache libabsl-dev libdlpack-dev libeigen3-dev libhwy-dev zlib1g-dev \
    nlohmann-json3-dev libprotozero-dev libgtest-dev libgmock-dev libbenchmark-dev libpcre2-dev libpng-dev \
    libstb-dev libopenmpi-dev openmpi-bin
  # Any of its flavours will do, and installing one would remove the others.
  command -v curl-config >/dev/null || install_packages libcurl4-openssl-dev
  local options=(-DCMAKE_BUILD_TYPE=Release "${cmake_options[@]}")
  if command -v nvcc >/dev/null && [[ ${cmake_options[*]} != *CUDA=OFF* ]]; then
    local frontend
    if $needs_cudnn; then
      frontend=$("$root/scripts/fetch-cudnn-frontend") || return 1
      options+=(-DSPOOL_CUDNN_FRONTEND_DIR="$frontend")
    fi
    # With no GPU to run them, the kernels need compiling only once.
    if [[ ! -f $build/CMakeCache.txt ]] && ! nvidia-smi -L &>/dev/null; then options+=(-DSPOOL_CUDA_ARCHITECTURES=90); fi
  fi
  if [[ ! -f $build/CMakeCache.txt ]]; then
    if command -v ninja >/dev/null; then options+=(-G Ninja); fi
    if command -v ccache >/dev/null; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  if ! cmake -S "$root" -B "$build" --log-level=WARNING "${options[@]}" >&2; then
    say "Could not configure the build. docs/getting-started.md lists what it needs."
    return 1
  fi
}
# Every script builds with the same flags, so that none compiles again what another has. Warnings are errors only with the
# compiler that CI has: another may have new ones.
cmake_options=()
if [[ $(${CXX:-c++} -dumpversion 2>/dev/null) == 12 ]]; then cmake_options=(-DSPOOL_WARNINGS_AS_ERRORS=ON); fi
# shellcheck disable=SC2034 # The scripts use it.
only_the_library=(-DSPOOL_{BUILD_{EXAMPLES,TOOLS,TESTS,BENCHMARKS},CUDA,MPI,REMOTE}"=OFF")

# Configures build/NAME instead: configure_sanitized NAME COMPILER SANITIZERS OPTIMISATION
configure_sanitized() {
  if [[ $2 == *clang* ]]; then install_packages clang libclang-rt-dev; fi
  build=$root/build/$1
  # One instruction set keeps the build short. Vectors show accesses past an end best.
  local flags="$4 -g1 -fsanitize=$3 -fno-sanitize-recover=all -DHWY_COMPILE_ONLY_STATIC"
  # Some tests ask for more memory than there is. The search for deadlocks cannot follow more than 64 locks at once.
  export ASAN_OPTIONS=allocator_may_return_null=1
  export TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1:detect_deadlocks=0
  if grep -qw avx2 /proc/cpuinfo; then flags+=" -march=haswell -maes"; fi
  cmake_options=(-DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_COMPILER="$2" -DCMAKE_CXX_FLAGS="$flags" 
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DSPOOL_{BUILD_BENCHMARKS,CUDA,MPI}"=OFF")
  configure
}
# Sanitizers cannot cope with the widest randomisation of addresses.
# shellcheck disable=SC2034
without_wide_randomisation=(setarch -R)

# Builds one target.
build() {
  cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "$1" >&2
}
