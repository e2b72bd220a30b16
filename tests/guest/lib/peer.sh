# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The two places where a command can run: "here", and "peer", the second guest.

CONTROL_PORT=7000

# address PLACE [4|6]
address() {
	local host=1
	[[ $1 == here ]] || host=2
	if [[ ${2:-4} == 4 ]]; then echo "192.0.2.$host"; else echo "2001:db8::$host"; fi
}

dial_peer() {
	exec 3<>"/dev/tcp/192.0.2.2/$CONTROL_PORT"
}

# Starts a command in the peer, with its input and output on descriptor 3.
start_in_peer() {
	await dial_peer
	echo "${*@Q}" >&3
}

# The peer's side of start_in_peer.
answer() {
	local line
	read -r line
	eval "$line"
}

with_status() {
	strictly "$@" 2>&1 </dev/null
	echo "status $?"
}

# on PLACE COMMAND...
on() {
	local place=$1 output
	shift
	if [[ $place == here ]]; then
		"$@"
		return
	fi
	output=$(start_in_peer with_status "$@" && cat <&3)
	printf %s "${output%status *}"
	[[ $output == *"status 0" ]]
}
