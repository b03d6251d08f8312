#!/usr/bin/env bash
# The program in tests/compatibility names every type, function and option of the public API, and nothing internal.
set -euo pipefail
cd "$1"

# shellcheck disable=SC2016 # The program is awk's.
names='/^namespace (spool::)?internal(::cuda)? \{/ { hidden = 1 }
  /^}  \/\/ namespace (spool::)?internal/ { hidden = 0 }
  hidden || /^(\/\/|#|namespace|template|requires)/ { next }
  /^(struct|class|enum class|using|concept) / { print $1 == "enum" ? $3 : $2; options = $2 ~ /Options$/; next }
  /^};/ { options = 0 }
  options && /^  [A-Za-z].* = / { sub(/ = .*/, ""); print "\\." $NF }
  /^[A-Za-z]/ && match($0, / [A-Za-z0-9_]+\(/) { print substr($0, RSTART + 1, RLENGTH - 2) }'
mapfile -t headers < <("$3" -std=c++20 -MM -I "$2/include" -x c++ spool.h | grep -oE 'include/spool/[^ ]+' | cut -d / -f 3-)
mapfile -t public < <(awk "$names" "${headers[@]}" plugin/remote.h devices/eigen.h | tr -d ';' | grep -v ^SPOOL_ | sort -u)
((${#public[@]} > 500))

used=$(cat tests/compatibility/*.cc tests/compatibility/*.h)
status=0
for name in "${public[@]}"; do
  grep -qE "(^|[^A-Za-z0-9_])$name\\b" <<<"$used" || { echo "tests/compatibility does not use $name" && status=1; }
done
if grep -n 'internal::' <<<"$used"; then status=1; fi
exit $status
