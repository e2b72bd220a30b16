# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Running tests/programs/stress, on any of our devices, and seeing what it leaves behind.

LEFT_AT_RESET='reset with objects left'

# start_trial TRIAL [ARGUMENT...]: in the background, for one that talks to us.
start_trial() {
	coproc TRIAL { exec verbs-stress "$@"; }
	adopt_trial
}

# For the coprocess TRIAL. Bash takes its own variables away when the process ends.
adopt_trial() {
	exec 6<&"${TRIAL[0]}" 7>&"${TRIAL[1]}"
	trial_pid=$!
}

trial_line() {
	local line
	read -r -t "$PATIENCE" line <&6
	echo "$line"
}

trial_says() {
	equal "$(trial_line)" "$1"
}

resume_trial() {
	echo >&7
}

trial_passes() {
	wait "$trial_pid"
}

start_traffic() {
	start_trial traffic
	trial_says running
}

traffic_is_running() {
	not read -r -t 0 <&6
}

kill_trial() {
	local status=0
	kill -KILL "$trial_pid"
	wait "$trial_pid" || status=$?
	equal $status 137
}

# measured NAME TRIAL [ARGUMENT...]: what the trial prints becomes figures of a soak run.
measured() {
	local line
	verbs-stress "${@:2}" | while read -r line; do
		echo "$line"
		[[ ! $SOAK ]] || figure "$1: $line"
	done
}

# timed LIMIT_IN_US NAME TRIAL [ARGUMENT...]: for a trial that prints how long something took.
timed() {
	local took
	took=$(verbs-stress "${@:3}")
	[[ $SOAK ]] || return 0
	figure "$2: $took"
	((${took% us} <= $1))
}

# Sets function_path, function and driver_path to where the device and its driver are in sysfs.
locate_device() {
	function_path=$(realpath "$(device_path)/device")
	function=${function_path##*/}
	driver_path=$(realpath "$function_path/driver")
}

unbind_device() {
	echo "$function" >"$driver_path/unbind"
}

bind_device() {
	echo "$function" >"$driver_path/bind"
}

is_roce() {
	grep -q Ethernet "$(device_path)/ports/1/link_layer"
}

# A driver that finds the addresses already there may number their GIDs in another order.
renumber_gids() {
	if ! is_roce || { gid_is 1 :ffff:c000:020 && gid_is 2 ^2001:0db8:; }; then return; fi
	ip link set eth0 down
	configure_link
}

# Only a RoCE device has the verbs that works_again uses.
carries_traffic() {
	await has_device
	if is_roce; then works_again; else verbs-stress exchange; fi
}

resources() {
	rdma resource show | cut -d' ' -f3-
}

# tidily COMMAND...: afterwards neither the RDMA core nor the device has an object more than before.
# The device tells of those that are left when unbinding resets it.
tidily() {
	local before resets
	locate_device
	before=$(resources)
	resets=$(emulator_said "$LEFT_AT_RESET")
	"$@"
	equal "$(resources)" "$before"
	unbind_device
	equal "$(emulator_said "$LEFT_AT_RESET")" "$resets"
	bind_device
	await has_device
	renumber_gids
}
