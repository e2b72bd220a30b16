# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The modules in tests/modules. The kernel's command line has their parameters.

# run_consumer SUITES [PARAMETER...]
run_consumer() {
	local filter=/sys/module/kunit/parameters/filter_glob
	printf %s "$1" >$filter
	modprobe rdma_consumer_test "${@:2}"
	printf '*' >$filter
	rmmod rdma_consumer_test
}

group_consumer() {
	fill_gid_table
	kunit consumer run_consumer 'local_*'
}

# Proves that what came before has left no address handle behind.
group_consumer_quota() {
	kunit consumer run_consumer local_address.quota
}

uc_with_peer() (
	start_in_peer peer_side_of_uc
	run_consumer peer_uc peer_fd=3
	# Wait for the peer to finish.
	cat <&3
)

peer_side_of_uc() {
	kunit uc-in-peer run_consumer peer_uc peer_fd=0 >/dev/null
}

group_peer_uc() {
	kunit uc-here uc_with_peer
}

group_canary() {
	check canary/loads modprobe rdma_canary
}

demo_says() {
	modprobe rdma_ud_demo
	rmmod rdma_ud_demo
	prints "rdma_ud_demo: .*$1" dmesg
}

group_demo() {
	check demo/ud-message demo_says 'header type IPv4, source GID ::ffff:192.0.2.1, looped back$'
}
