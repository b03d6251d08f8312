#!/usr/bin/env bash
# docs/ops.md lists exactly the public functions of ops/, each under its own header, and the sweep times each.
set -euo pipefail
cd "$1"

declared() {
  for header in ops/*.h; do
    grep -q "<spool/$header>" spool.h || continue
    sed '/^namespace internal {/,/^}  \/\/ namespace internal/d' "$header" |
      sed -nE "s/^(Tensor|[A-Za-z]+Result|std::vector<Tensor>) ([A-Z][A-Za-z0-9]*)\(.*/${header#ops/} \2/p"
  done
}

documented() {
  awk -F '|' '/^## / { listing = $0 == "## Functions" }
    listing && $3 ~ /`/ {
      if ($2 ~ /\.h/) { header = $2; gsub(/ /, "", header) }
      count = split($3, parts, "`")
      for (i = 2; i < count; i += 2) print header, parts[i]
    }' docs/ops.md
}

[[ $(declared | wc -l) -gt 143 ]]
diff <(declared | sort -u) <(documented | sort)
for name in $(declared | cut -d ' ' -f 2); do
  grep -q "[^A-Za-z.]$name(" bench/ops/calls.inc || { echo "bench/ops/calls.inc has no call of $name" && exit 1; }
done
