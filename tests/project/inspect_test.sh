#!/usr/bin/env bash
# spool-inspect prints for each file that Python wrote what Python says is in it.
set -euo pipefail
inspect=$2/tools/spool-inspect
cd "$1/tests/pytorch/files"

sed -n 's/^== //p' ../files.txt | while read -r file; do
  echo "== $file"
  "$inspect" "$file"
done | diff - ../files.txt

status=0
message=$("$inspect" refused/zipped.pt 2>&1) || status=$?
[[ $status == 1 && $message == 'spool-inspect: Load "refused/zipped.pt": this is a pickle'* ]]
