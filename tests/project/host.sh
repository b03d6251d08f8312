# shellcheck shell=bash
# Sourced by the tests that use Spool from outside its checkout, as the programs in tests/api. They set source_dir.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "${source_dir:?}/tests/api" "$work/host"

fail() {
  echo "$1"
  exit 1
}

run_programs() {
  local program
  for program in "$work"/host/*.cc; do "$1/$(basename "$program" .cc)"; done
}

# Builds them in a folder of this name, with these options for CMake, and runs them.
build_and_run() {
  cmake -S "$work/host" -B "$work/$1" "${@:2}"
  cmake --build "$work/$1" --parallel 2
  run_programs "$work/$1"
}

# A git repository of the checkout as it is now, in $work/repository.
make_repository() {
  mkdir "$work/repository"
  tar -C "$source_dir" --exclude=./build --exclude=./.git -c . | tar -C "$work/repository" -x
  git -C "$work/repository" init --quiet --initial-branch=main
  git -C "$work/repository" add .
  git -C "$work/repository" -c user.name=test -c user.email=test commit --quiet --no-gpg-sign --message=test
}
