# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What an administrator does to eth0: more addresses, VLANs, another MTU and another MAC.

# gid_index PATTERN: prints the index of the first GID that matches.
gid_index() {
	local found
	found=$(grep -ls -m 1 "$1" /sys/class/infiniband/*/ports/1/gids/* | head -n 1) || true
	[[ $found ]] && echo "${found##*/}"
}

many_gids() {
	local index
	printf 'address add 203.0.113.%d/24 dev eth0\n' {1..100} | ip -batch -
	index=$(await gid_index :ffff:cb00:7164)
	((index >= 100))
	prints '^1\.\.2$' verbs-test --gid "$index" rc/write/4097 ud/send/4096
	ip address flush dev eth0 to 203.0.113.0/24
	await not gid_index :ffff:cb00:71
}

# add_vlan HOST [OPTION...]: VLAN 10, at 198.51.100.HOST and 2001:db8:10::HOST.
add_vlan() {
	ip link add link eth0 name eth0.10 "${@:2}" type vlan id 10
	ip link set eth0.10 up
	ip address add "198.51.100.$1/24" dev eth0.10
	ip address add "2001:db8:10::$1/64" dev eth0.10 nodad
}

# The VLAN turned LRO off. Without that, QEMU's NIC would come up again unable to take long frames.
delete_vlan() {
	ip link delete eth0.10
	ethtool -K eth0 lro on
}

await_vlan() {
	await gid_index :ffff:c633:640
	await gid_index ^2001:0db8:0010:
}

vlan_loops_back() {
	add_vlan 1
	await_vlan
	rping_at 198.51.100.1 here here
	delete_vlan
}

group_link() {
	check link/many-gids many_gids
	check link/vlan vlan_loops_back
}

# A connection fails at once, and does not hang.
vlan_is_refused() {
	local status=0
	add_vlan 1
	await prints 'the device has no VLANs' dmesg
	limited rping -s -a 198.51.100.1 || status=$?
	delete_vlan
	equal $status 255
}

group_no_vlans() {
	check link/vlan-is-refused vlan_is_refused
}

# vlan_with_peer [OPTION...]
vlan_with_peer() {
	local prefix
	add_vlan 1 "$@"
	on peer add_vlan 2
	await_vlan
	on peer await_vlan
	for prefix in 198.51.100. 2001:db8:10::; do
		rping_at "${prefix}2" peer here
		rping_at "${prefix}1" here peer
	done
	delete_vlan
	on peer delete_vlan
}

active_mtu_is() {
	[[ $(ibv_devinfo) =~ active_mtu:[[:space:]]+$1 ]]
}

# set_mtu BYTES RDMA_MTU
set_mtu() {
	ip link set eth0 mtu "$1"
	await port_is ACTIVE
	await active_mtu_is "$2"
}

narrow_link() {
	local cases=(error/path-mtu-beyond-link rc/write/1025)
	set_mtu 1500 1024
	on peer set_mtu 1500 1024
	grows tx_drop_mtu 1 prints '^1\.\.2$' verbs_with_peer 1 "${cases[@]}"
	prints '^1\.\.2$' verbs_with_peer 1 --reverse "${cases[@]}"
	on peer set_mtu 4200 4096
	set_mtu 4200 4096
}

new_mac_and_restart() {
	change_mac
	ip link set eth0 down
	ip link set eth0 up
	# Soft-RoCE fails its GSI QP when the link goes down, and never revives it.
	if [[ -e /sys/class/infiniband/rxe0 ]]; then
		rdma link delete rxe0
		rdma link add rxe0 type rxe netdev eth0
	fi
	await port_is ACTIVE
	await gid_index :ffff:c000:020
}

# QEMU's NIC goes back to its first MAC whenever it is brought up.
survives_new_mac() {
	on "$1" new_mac_and_restart
	verified_rping peer here 4
	verified_rping here peer 4
}

# It leaves the GIDs in another order, so it comes last.
group_peer_link() {
	check link/vlan vlan_with_peer
	check link/vlan-with-own-mac vlan_with_peer address 02:00:00:00:00:10
	check link/mtu-1500 narrow_link
	check link/new-mac/here survives_new_mac here
	check link/new-mac/peer survives_new_mac peer
}
