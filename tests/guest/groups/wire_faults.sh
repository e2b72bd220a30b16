# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Reliable traffic over a wire that is not. The seeds are fixed, and the data is checked.

# Each transfer is 2,048 packets.
LARGE_TRANSFERS=(rc/write/8388608 rc/read/8388608)

# damaged COUNTER RULE: within one guest. The counter shows that the transport met the damage.
damaged() {
	local before
	before=$(counter "$1")
	rdma-fault clear
	rdma-fault add "$2"
	intact here "${LARGE_TRANSFERS[@]}"
	all_fired
	(($(counter "$1") > before))
}

outage() {
	rdma-fault clear
	rdma-fault add link-down
	await port_is DOWN
	intact here rc/send/4097 &
	await all_fired
	rdma-fault clear
	wait $!
	await port_is ACTIVE
}

# The suite has set the rules with --emu, for both emulators.
damaged_between_guests() {
	intact peer "${LARGE_TRANSFERS[@]}" rc/pipeline atomic/add
	all_fired
	on peer all_fired
	(($(counter rx_drop_icrc) > 0))
}

# The NIC shares the wire.
cut_off() {
	local ping=(busybox ping -c 1 "$(address peer)")
	rdma-fault add link-down
	not "${ping[@]}" -W 1
	rdma-fault clear link-down
	await "${ping[@]}"
}

bad_request() {
	rdma-fault clear
	prints '^rdma-fault: chance must be' bash -c 'rdma-fault add loss delay,chance=2 2>&1; (($? == 2))'
	not rdma-fault $'add loss\nadd delay'
	equal "$(rdma-fault show)" ''
}

group_wire_faults() {
	check wire-faults/between-guests damaged_between_guests
	check wire-faults/link-down-between-guests cut_off
	check wire-faults/loss damaged retransmitted_packets loss,chance=0.003,seed=1
	check wire-faults/corrupt damaged rx_drop_icrc corrupt,chance=0.003,seed=1
	check wire-faults/reorder damaged sequence_naks_received reorder,chance=0.003,seed=1
	check wire-faults/duplicate damaged duplicate_requests duplicate,chance=0.1,seed=1
	check wire-faults/delay damaged sequence_naks_received delay,ms=20,chance=0.003,seed=1
	check wire-faults/link-down outage
	check wire-faults/bad-request bad_request
}
