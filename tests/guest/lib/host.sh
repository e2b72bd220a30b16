# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What a guest can learn of its host.

# emulator_said PATTERN: prints how many lines of the emulator's log match.
emulator_said() {
	grep -cE "$1" "$RESULTS/guest-emulator.log" || (($? == 1))
}
