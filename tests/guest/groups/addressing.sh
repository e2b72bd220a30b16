# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Address vectors, receive checks and loopback, on the Rust driver with the extensions.

group_peer_addressing() {
	fill_gid_table
	ip neighbour replace fe80::1 lladdr 52:54:00:aa:bb:cc dev eth0
	ip neighbour replace 192.0.2.77 lladdr 52:54:00:dd:ee:ff dev eth0
	subsuite addressing verbs_with_peer 1 --pvrdma
}

# The connection manager's messages are datagrams of the GSI QP.
gsi_loops_back() {
	local flagged by_mac sent
	flagged=$(counter loopback_by_flag) by_mac=$(counter loopback_by_mac) sent=$(counter tx_packets)
	verified_rping here here 4
	(($(counter loopback_by_flag) >= flagged + 3))
	equal "$(counter loopback_by_mac) $(counter tx_packets)" "$by_mac $sent"
}

# Our provider's loopback bit needs the driver to know the new MAC. The stock one sets no bit,
# which needs the device to know it.
user_datagram_loops_back() {
	local name=loopback_by_mac before
	[[ $PROVIDER == stock ]] || name=loopback_by_flag
	before=$(counter $name)
	verbs-test ud/send/1
	equal "$(counter $name)" $((before + 1))
}

# Changes the last bit, so that the old MAC is the one that the consumer expects on the wire.
change_mac() {
	local mac
	mac=$(</sys/class/net/eth0/address)
	ip link set eth0 address "$(printf %s%02x "${mac%??}" $((0x${mac: -2} ^ 1)))"
	ip neighbour flush all
}

group_loopback() {
	check loopback/gsi gsi_loops_back
	change_mac
	check loopback/new-mac/user user_datagram_loops_back
	check loopback/new-mac/gsi gsi_loops_back
	change_mac
}

group_kernel_loopback() {
	change_mac
	kunit loopback/new-mac/kernel run_consumer local_loopback
	change_mac
}
