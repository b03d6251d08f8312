#!/usr/bin/env bash
# The programs in tests/api build and run from the archive, from the Debian package, and through pkg-config.
set -euo pipefail
source_dir=$1 build_dir=$2
export CXX=$3
# shellcheck source=tests/project/host.sh
source "$source_dir/tests/project/host.sh"

(cd "$build_dir" && cpack -G 'TGZ;DEB' -B "$work/packages")
mkdir "$work/archive"
tar -C "$work/archive" --strip-components=1 -xf "$work"/packages/spool-*.tar.gz
dpkg-deb --extract "$work"/packages/libspool-dev_*.deb "$work/debian"
rm -r "$work/packages"

build_and_run native -DSPOOL_FROM=package -DCMAKE_PREFIX_PATH="$work/archive" -DWITH_EIGEN=ON \
  -DCMAKE_CXX_FLAGS="-O2 -march=native -Wall -Wextra -Werror -Wno-maybe-uninitialized"
build_and_run shared -DSPOOL_FROM=package -DCMAKE_PREFIX_PATH="$work/debian/usr" -DIN_SHARED_LIBRARY=ON \
  -DCMAKE_CXX_FLAGS="-fno-exceptions -fno-rtti"

mkdir "$work/plain"
read -ra flags < <(PKG_CONFIG_PATH=$(echo "$work"/archive/lib*/pkgconfig) pkg-config --cflags --libs spool)
for program in "$work"/host/*.cc; do
  "$CXX" -std=c++20 "$program" -o "$work/plain/$(basename "$program" .cc)" "${flags[@]}"
done
run_programs "$work/plain"
cc -shared -fPIC -I "$work/archive/include" "$source_dir/examples/plugin/squared_relu.c" -o "$work/plugin.so"
"$work/archive/bin/spool-inspect" --plugin="$work/plugin.so" "$source_dir/tests/pytorch/files/plain.npy"

if ldd "$work/native/train" | grep -E 'libcurl|libmpi'; then fail "a program pays for a part that it does not use"; fi
for part in mpi remote; do
  [[ -f $build_dir/libspool_$part.a ]] || continue
  cmake -S "$work/host/parts" -B "$work/$part" -DPART=$part -DCMAKE_PREFIX_PATH="$work/archive"
  cmake --build "$work/$part"
  "$work/$part/host"
done
