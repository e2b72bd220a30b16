# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Taking away the device, its driver, its NIC, its user or its emulator, under traffic.

# The most that the kernel's part of a disturbance may take.
RECOVERY_SECONDS=15

remove_function() {
	echo 1 >"$function_path/remove"
	not test -e "$function_path"
}

rescan_bus() {
	echo 1 >/sys/bus/pci/rescan
}

# removal NAME REMOVE RESTORE: the process stays until the device is back and has carried traffic,
# and only then tries its calls and mappings.
removal() {
	local resets
	locate_device
	resets=$(emulator_said "$LEFT_AT_RESET")
	start_traffic
	traffic_is_running
	within "$RECOVERY_SECONDS" "$1" "$2"
	not has_device
	trial_says stopped
	trial_says lost
	equal "$(emulator_said "$LEFT_AT_RESET")" "$resets"
	within "$RECOVERY_SECONDS" "$1, coming back" "$3"
	carries_traffic
	resume_trial
	trial_passes
}

group_removal() {
	check removal/unbind removal unbind unbind_device bind_device
	check removal/rescan removal "sysfs removal" remove_function rescan_bus
}

# Both ends of NVMe over Fabrics are kernel users with requests in flight, and rping has CM IDs.
unbind_under_consumers() {
	locate_device
	start_target "$(address here)" Y
	connect_host "$(address here)"
	rping -s -a "$(address here)" -p "$(case_port)" &
	await listens_rdma "$(case_port)"
	rping -c -a "$(address here)" -p "$(case_port)" -v >/tmp/pings &
	while dd if=/dev/zero of="$NVME_DISK" bs=128K count=256 oflag=direct conv=nocreat; do :; done &
	await has_written 40
	await test -s /tmp/pings
	within "$RECOVERY_SECONDS" "unbind under NVMe and rping" unbind_device
	not has_device
	await not test -b "$NVME_DISK"
	jobs -p | xargs -r kill -KILL || true
	wait
	stop_target
	bind_device
	works_again
	nvme_session here here N write_and_read_back 1
}

reload_nic() {
	start_traffic
	traffic_is_running
	within "$RECOVERY_SECONDS" "unloading vmxnet3" rmmod vmxnet3
	await port_is DOWN
	trial_says stopped
	within "$RECOVERY_SECONDS" "reloading vmxnet3" modprobe vmxnet3
	# The core gives no GID index away while a QP refers to it.
	kill_trial
	works_again
}

kill_application() {
	start_traffic
	traffic_is_running
	within "$RECOVERY_SECONDS" "killing the application" kill_trial
	moves_data
}

group_disturbances() {
	group_removal
	check removal/under-consumers unbind_under_consumers
	check disturbance/vmxnet3 reload_nic
	check disturbance/application tidily kill_application
	check disturbance/signals tidily measured signals interrupt-verbs "$(sized 20 500)"
	check disturbance/fatal-signals tidily measured SIGKILL kill-verbs "$(sized 2 30)"
}

# Nothing tells the driver that the device has gone, until a command finds out.
notice_death() {
	not ibv_devinfo
	prints "$function: device failed" dmesg
}

# The host kills it.
outlive_emulator() {
	locate_device
	start_traffic
	traffic_is_running
	echo "waiting for its death"
	read -r
	within "$RECOVERY_SECONDS" "noticing that the emulator was killed" notice_death
	trial_says stopped
	trial_says lost
	within "$RECOVERY_SECONDS" "unbinding from a killed emulator" unbind_device
	resume_trial
	trial_passes
	not bind_device
	unload_driver
}
