# shellcheck shell=bash
# Sourced by the tests of examples/firmware, in the folder that they work in.

# shellcheck disable=SC2034 # The scripts that source this one use it.
strict_c=(-std=c99 -Wall -Wextra -pedantic -Werror)

# Writes policy.c and policy.h, and what the graphs themselves give: export_firmware PROGRAM
export_firmware() { "$1" --output=policy.c >expected; }

# The lines in `got` are those, to a ten-thousandth, and the pendulum ends up nearly upright.
check_firmware() {
  cat got
  [[ $(wc -l <got) == "$(wc -l <expected)" ]]
  paste -d ' ' got expected | awk '
    $2 != $8 || ($4 - $10) ^ 2 > 100 ^ 2 || ($6 - $12) ^ 2 > 100 ^ 2 { print "not as on the host: " $0; bad = 1 }
    END { exit bad || $6 ^ 2 > 50000 ^ 2 }'
}
