#!/usr/bin/env bash
# In a minimal Debian root, the Debian package brings what a program needs, and scripts/run installs what it needs.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

install_packages debootstrap
configure
build all
debian=$build/minimal-root
as_root rm -rf "$debian"
as_root debootstrap --variant=minbase bookworm "$debian"
(cd "$build" && cpack -G DEB -B "$build/packages")
as_root mkdir "$debian/spool"
tar -C "$root" --exclude=./build --exclude=./.git -c . | as_root tar -C "$debian/spool" -x
as_root cp "$build"/packages/libspool-dev_*.deb "$debian/spool.deb"

inside() { as_root chroot "$debian" env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive "$@"; }
inside /spool/scripts/run --epochs=1
inside apt-get install -y -qq --no-install-recommends /spool.deb
inside cmake -S /spool/tests/api -B /host -G Ninja -DSPOOL_FROM=package
inside cmake --build /host
for program in "$root"/tests/api/*.cc; do inside "/host/$(basename "$program" .cc)"; done
