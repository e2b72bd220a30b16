# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The emulator's faults.

# ask_emulator REQUEST...: rdma-fault without a process, which costs the debug kernel half a second.
# It sets "replies" to the lines before "ok".
ask_emulator() {
	local line port=(/dev/vport*p2)
	replies=()
	{
		echo "$*" >&7
		while read -r line <&7 && [[ $line != ok && $line != error:* ]]; do replies+=("$line"); done
	} 7<>"${port[0]}"
	equal "$line" ok
}

# Sets "fired" to the least number of times that any rule has.
count_firings() {
	local replies count
	ask_emulator show
	fired=${replies[0]%% *}
	for count in "${replies[@]%% *}"; do fired=$((count < fired ? count : fired)); done
}

# all_fired [TIMES]
all_fired() {
	local fired
	count_firings
	((fired >= ${1:-1}))
}
