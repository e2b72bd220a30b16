# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The emulator's faults.

# Prints the least number of times that any rule has fired.
fewest_firings() {
	local fired fewest=
	while read -r fired _; do
		[[ $fewest && $fewest -le $fired ]] || fewest=$fired
	done < <(rdma-fault show)
	echo "${fewest:-0}"
}

# all_fired [TIMES]
all_fired() {
	(($(fewest_firings) >= ${1:-1}))
}
