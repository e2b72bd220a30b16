# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# No completion or wakeup is lost while the device falls asleep and wakes, over and over.

# For a sender alone, and for each of three that share their queues.
LONE_TRIPS=$(sized 3000 100000)
SHARED_TRIPS=$(sized 1500 30000)

# user_wakeups WORKLOAD ROUND_TRIPS
user_wakeups() {
	workload "$@" | tee /tmp/wakeups
	prints "^$2 round trips" cat /tmp/wakeups
	figure "$1: $(</tmp/wakeups)"
}

group_kernel_wakeups() {
	echo 3600 >/sys/module/kunit/parameters/timeout
	kunit wakeups/kernel run_consumer wakeups "round_trips=$LONE_TRIPS" \
		"shared_trips=$SHARED_TRIPS"
}

group_wakeups() {
	check wakeups/user/one-sender user_wakeups wake-one "$LONE_TRIPS"
	check wakeups/user/shared-cq-and-srq user_wakeups wake-shared "$SHARED_TRIPS"
}

interrupts_of_last_vector() {
	awk '/vmw_pvrdma_rust/ { count = $2 + $3 } END { print count }' /proc/interrupts
}

has_vector_for_each_cpu() {
	local before
	prints 'num_comp_vectors:\s+2$' ibv_devinfo -v
	before=$(interrupts_of_last_vector)
	verbs-test notify/receive
	(($(interrupts_of_last_vector) >= before + 3))
}

# For a guest with two CPUs.
group_vectors() {
	check vectors/one-for-each-cpu has_vector_for_each_cpu
}
