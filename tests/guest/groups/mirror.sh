# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# tests/programs/mirror, on links of tests/drivers/rdma_mirror.

# add_mirror NAME: on a net device of its own, NAME_net, which has no peer outside the guest.
add_mirror() {
	if [[ ! -e /sys/class/net/$1_net ]]; then
		ip link add "$1_net" up type veth peer name "$1_peer"
		ip link set "$1_peer" up
	fi
	rdma link add "$1" type mirror netdev "$1_net"
	# Sysfs would answer from a cache.
	echo 0 >"/sys/class/infiniband/$1/hw_counters/lifespan"
}

# The link "plain" counts the objects of all links.
mirror_objects_are() {
	[[ $(</sys/class/infiniband/plain/hw_counters/objects) == "$1" ]]
}

# Only the connection manager changes a RoCE port.
mirror_ports_change() {
	modprobe ib_cm
	add_mirror roce
	prints 'port 1 set 0x10000 clear 0x0;.*port 2 set 0x10000 clear 0x0;' \
		mirror-test roce --journal
	await grep -q ACTIVE /sys/class/infiniband/roce/ports/2/state
}

mirror_name_is_taken() {
	not rdma link add plain type mirror netdev plain_peer
	mirror_objects_are 0
}

# outlive_mirror NAME COMMAND...: a process holds objects and a mapping during the command.
outlive_mirror() {
	local stage holder
	coproc mirror-test "$1" --outlive
	holder=$COPROC_PID
	read -r stage <&"${COPROC[0]}"
	equal "$stage" holding
	"${@:2}"
	[[ ! -e /sys/class/infiniband/$1 ]]
	echo >&"${COPROC[1]}"
	wait "$holder"
}

delete_mirror() {
	rdma link delete "$1"
	mirror_objects_are 0
}

delete_net_device_of_mirror() {
	ip link delete "$1_net"
	await mirror_objects_are 0
	await test ! -e "/sys/class/infiniband/$1"
}

mirror_loses_net_device() {
	add_mirror roce
	outlive_mirror roce delete_net_device_of_mirror roce
}

delete_mirror_and_unload() {
	delete_mirror "$1"
	rmmod rdma_mirror
}

mirror_is_deleted_and_unloaded() {
	add_mirror other
	outlive_mirror other delete_mirror_and_unload other
}

# Adding the link loads the module again.
mirror_is_unloaded() {
	add_mirror roce
	outlive_mirror roce rmmod rdma_mirror rust_rdma
}

group_mirror() {
	add_mirror plain
	subsuite plain mirror-test plain
	check link/name-is-taken mirror_name_is_taken
	check link/ports-change mirror_ports_change
	[[ -e /sys/class/infiniband/roce ]] || add_mirror roce
	subsuite roce mirror-test roce
	check removal/link-delete outlive_mirror roce delete_mirror roce
	check removal/net-device mirror_loses_net_device
	check removal/link-delete-then-rmmod mirror_is_deleted_and_unloaded
	check removal/rmmod mirror_is_unloaded
}
