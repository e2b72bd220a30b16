# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Software devices, by way of samples/rdma_loopback.

# add_loopback NAME [NETDEV]
add_loopback() {
	rdma link add "$1" type loopback netdev "${2:-eth0}"
}

# Each link has a faux device, which outlasts its RDMA device by a moment.
links_are() {
	local found
	found=$(compgen -G '/sys/bus/faux/devices/loopback.*' || true)
	[[ $(wc -w <<<"$found") == "$1" ]]
}

link_comes_and_goes() {
	add_loopback loop0
	prints '^link loop0/1 .*state ACTIVE' rdma link
	links_are 1
	rdma link delete loop0
	not has_device
	await links_are 0
}

duplicate_link_is_refused() {
	add_loopback loop0
	not add_loopback loop0
	links_are 1
	add_loopback loop1
	rdma link delete loop0
	prints '^link loop1/1 ' rdma link
	rdma link delete loop1
	await links_are 0
}

link_loads_its_module() {
	not grep -w rdma_loopback /proc/modules
	link_comes_and_goes
}

# depart_by COMMAND...: the command removes loop0 while a consumer uses it.
depart_by() {
	run_consumer departure loopback=loop0 &
	await grep -qs Y /sys/module/rdma_consumer_test/parameters/streaming
	"$@"
	wait $!
	await not has_device
	await links_are 0
}

# departure NAME NETDEV COMMAND...
departure() {
	add_loopback loop0 "$2"
	kunit "$1/consumer" check "$1/link-goes" depart_by "${@:3}"
}

group_software() {
	check link/comes-and-goes link_comes_and_goes
	check link/duplicate-name duplicate_link_is_refused

	add_loopback loop0
	kunit common run_consumer 'local_[qr]*' loopback=loop0
	kunit own run_consumer loopback loopback=loop0
	rdma link delete loop0

	departure delete eth0 rdma link delete loop0
	ip link add veth0 type veth peer name veth1
	departure netdev veth0 ip link delete veth0
	departure rmmod eth0 rmmod rdma_loopback
	check link/loads-its-module link_loads_its_module
	check link/unloading rmmod rdma_loopback rust_rdma
}
