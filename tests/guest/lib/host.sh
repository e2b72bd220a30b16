# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What a guest can learn of its host.

# ask_host REQUEST...: prints the answer. Only tests/rig gives one.
ask_host() {
	local answer
	echo "host: $*" >&9
	read -r -t "$PATIENCE" answer <&8
	echo "$answer"
}

# emulator_said PATTERN: prints how many lines of the emulator's log match.
emulator_said() {
	grep -cE "$1" "$RESULTS/guest-emulator.log" || (($? == 1))
}
