# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Rust driver coming and going.

DRIVER_PATH=/sys/bus/pci/drivers/vmw_pvrdma_rust

pci_function() {
	lspci -Dn -d 15ad:0820 | cut -d' ' -f1
}

# A driver that finds the addresses already there may number their GIDs in another order.
works_again() {
	await has_device
	ip link set eth0 down
	configure_link
	moves_data
	verified_rping here here 4
}

reload() {
	unload_driver
	not has_device
	load_driver
	works_again
}

rebind() {
	pci_function >$DRIVER_PATH/unbind
	not has_device
	pci_function >$DRIVER_PATH/bind
	works_again
}

deferred_probe() {
	unload_driver
	rmmod vmxnet3
	load_driver
	not has_device
	prints "^$(pci_function)" cat /sys/kernel/debug/devices_deferred
	modprobe vmxnet3
	works_again
}

group_lifecycle() {
	check lifecycle/reload reload
	check lifecycle/rebind rebind
	check lifecycle/deferred-probe deferred_probe
}

group_kunit() {
	unload_driver
	kunit kunit/abstractions modprobe rust_rdma
	kunit kunit/driver modprobe vmw_pvrdma_rust
	check kunit/driver-works-afterwards works_again
}

# What users and their scripts see of a device. The Rust driver adds two things.
describe_device() {
	local path
	path=$(device_path)
	echo "$path"
	cd "$path" || return
	find . '(' -name hw_counters -o -name user_queues ')' -prune -o -printf '%p %y %m\n' | sort
	grep . board_id fw_ver hca_type hw_rev node_desc node_guid node_type sys_image_guid \
		ports/1/{cap_mask,link_layer,phys_state,rate,state,pkeys/0,gids/[012]} \
		ports/1/gid_attrs/{types,ndevs}/1 /sys/class/infiniband_verbs/*/{abi_version,ibdev}
}

same_as_c_driver() {
	(describe_device) >/tmp/c
	prints '/vmw_pvrdma0$' cat /tmp/c
	rmmod vmw_pvrdma
	load_driver
	works_again
	(describe_device) >/tmp/rust
	diff -u /tmp/c /tmp/rust
}

# Starts on the C driver, and ends on the Rust one.
group_drop_in() {
	check drop-in/name-and-sysfs same_as_c_driver
}

# Whatever the driver has not freed by now is a leak.
group_unload() {
	check lifecycle/unload unload_driver
}
