# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's RDMA device and its driver.

# The C driver's module, and the provider. The Rust driver's module has "_rust" after it.
STOCK_NAME=${DEVICE/pvrdma/vmw_pvrdma}

device_path() {
	local found=(/sys/class/infiniband/*)
	[[ -e ${found[0]} ]] && echo "${found[0]}"
}

has_device() {
	device_path >/dev/null
}

port_is() {
	grep -qs "$1" /sys/class/infiniband/*/ports/1/state
}

# gid_is INDEX PATTERN
gid_is() {
	grep -qs "$2" /sys/class/infiniband/*/ports/1/gids/"$1"
}

await_ready() {
	await port_is ACTIVE
	await gid_is 1 :ffff:c000:020
	await gid_is 2 ^2001:0db8:
}

# For a GID that is not at its index: shows where it went, and what may still hold that index.
explain_gids() {
	grep -sv '^[0:]*$' /sys/class/infiniband/*/ports/1/gids/* || true
	rdma resource show qp
	rdma resource show cm_id
	return 1
}

# Does for a new or downed eth0 what rdma-vm did at boot. GIDs take the first free index.
configure_link() {
	ip address flush dev eth0
	ip link set eth0 mtu 4200 up
	await gid_is 0 ^fe80:
	ip address add 192.0.2.1/24 dev eth0
	await gid_is 1 :ffff:c000:0201 || explain_gids
	ip address add 2001:db8::1/64 dev eth0 nodad
	await_ready
}

load_driver() {
	modprobe "${STOCK_NAME}_rust"
}

unload_driver() {
	rmmod "${STOCK_NAME}_rust" rust_rdma
}

# Gives the GID table 192.0.2.(10 + INDEX) at indexes 4 to 7, and leaves 3 empty.
fill_gid_table() {
	local index
	gid_is 7 :ffff: && return
	for index in 3 4 5 6 7; do
		ip address add "192.0.2.$((10 + index))/24" dev eth0
		await gid_is $index :ffff:
	done
	ip address delete 192.0.2.13/24 dev eth0
	await not gid_is 3 :ffff:
}

# Netlink asks the device each time, where sysfs may answer from a cache.
counter() {
	rdma statistic show | grep -oP "\b$1 \K\d+"
}
