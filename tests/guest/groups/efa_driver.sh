# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The EFA drivers coming and going, and the Rust one on a device that lies.

efa_works() {
	equal "$(efa-test --victim)" works
}

group_efa_kunit() {
	rmmod efa_rust
	kunit kunit/driver modprobe efa_rust
	check kunit/driver-works-afterwards efa_works
}

# What users and their scripts see of a device that is new, and then has done the same work.
describe_efa() {
	local path slow='mr/@(chained|huge)-*|error/@(too-many-*|unreachable)|channel/many-*'
	local retried='data/exchange|error/@(*-not-ready|flush|address-handle-goes)'
	# Only the C driver sends the command, and so counts its failure.
	local differing=attributes/drain-event
	efa-test "!@($slow|$retried|$differing|$EFA_RUST_ONLY)" '*'
	ibv_devinfo -v
	path=$(device_path)
	echo "$path"
	cd "$path" || return
	find . -printf '%p %y %m\n' | sort
	grep . fw_ver node_desc node_guid node_type sys_image_guid \
		ports/1/{cap_mask,lid,lid_mask_count,link_layer,phys_state,rate,state,pkeys/0,gids/0} \
		/sys/class/infiniband_verbs/*/{abi_version,ibdev}
	grep . ports/1/hw_counters/* hw_counters/*_err
	rdma link show
	rdma dev show | cut -d' ' -f2-
}

same_as_efa_driver() {
	rmmod efa
	modprobe efa
	(describe_efa) >/tmp/c
	prints '/efa_0$' cat /tmp/c
	prints '/rdma_write_wr_err:[1-9]' cat /tmp/c
	rmmod efa
	load_driver
	(describe_efa) >/tmp/rust
	diff -u /tmp/c /tmp/rust
}

hears_keep_alives() {
	await grep -q '^[1-9]' "$(device_path)/hw_counters/keep_alive_rcvd"
}

# The device's own answers are all zeros.
passes_interconnects_on() {
	rdma-fault add bad-response,on=reg-mr,count=1,validity=5,recv_ic_id=1,rdma_recv_ic_id=3 \
		bad-response,on=reg-mr,count=1,validity=2,rdma_read_ic_id=2
	prints 'valid 0x5, receive 1, read 0, written 3$' sh -c 'efa-test mr/query 2>&1'
	prints 'valid 0x2, receive 0, read 2, written 0$' sh -c 'efa-test mr/query 2>&1'
	rdma-fault clear
}

# Starts on the C driver, and ends on the Rust one.
group_efa_drop_in() {
	check drop-in/c/keep-alive hears_keep_alives
	check drop-in/c/mr-query passes_interconnects_on
	check drop-in/names-counters-and-sysfs same_as_efa_driver
	check drop-in/rust/keep-alive hears_keep_alives
	check drop-in/rust/mr-query passes_interconnects_on
}

# The user has reads and retries under way, a CQ armed, and a child that is in a command.
unbind_under_srd() {
	local user
	locate_device
	coproc USER { exec efa-test --removal; }
	exec 6<&"${USER[0]}" 7>&"${USER[1]}"
	user=$!
	trial_says ready
	resume_trial
	unbind_device
	trial_says told
	resume_trial
	wait "$user"
	bind_device
	efa_works
}

pinned_pages() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^nr_foll_pin_acquired/ { n += $2 } /^nr_foll_pin_released/ { n -= $2 } END { print n }' \
		/proc/vmstat
}

# The victim's region has 8 pages, and outlives it.
unbind_with_leftovers() {
	local before
	locate_device
	before=$(pinned_pages)
	rdma-fault add fail-command,on=dereg-mr
	efa_works
	equal "$(pinned_pages)" $((before + 8))
	unbind_device
	equal "$(pinned_pages)" "$before"
	rdma-fault clear
	bind_device
}

group_efa_removal() {
	check removal/under-srd tidily unbind_under_srd
	check removal/with-leftovers unbind_with_leftovers
}

# efa_lies COMMAND: runs it for each row of efa-faults.list.
efa_lies() {
	locate_device
	unbind_device
	dmesg -C
	each_fault "$1"
	[[ ! -e /tmp/stop-trials ]] || echo "Bail out! The driver hangs"
	bind_device
	check device-faults/works-afterwards efa_works
}

group_efa_lies() {
	efa_lies check_fault
}

# One for each way of unwinding: a probe, a QP, a CQ, a destruction, and everything.
check_telling_fault() {
	[[ ! $2 =~ eq-attr|llq_|cq_idx|destroy-[qe]|^fatal ]] || check_fault "$@"
}

group_efa_some_lies() {
	efa_lies check_telling_fault
}

refuses_bad_checksum() {
	locate_device
	unbind_device
	# The first rule cuts the wait for a valid response to 1.5 s.
	rdma-fault add bad-register,on=caps,reg_val=0xf4015 bad-response,on=alloc-pd,checksum=1
	bind_device
	equal "$(efa-test --victim)" 'alloc-pd EIO'
	prints 'a response has a bad checksum$' dmesg
	all_fired
}

# Leaves the device dead.
group_efa_checksum() {
	check rust/bad-checksum refuses_bad_checksum
}

# The C driver reads registers as it comes and goes, and gives up on one after 50 ms.
meets_register_deadline() {
	local round rounds=500
	modprobe efa
	locate_device
	dmesg -C
	for ((round = 0; round < rounds; round++)); do
		unbind_device
		bind_device
	done
	efa_works
	equal "$(dmesg | grep -c 'IB device registered')" $rounds
	not prints 'Reading register' dmesg
	figure "$rounds probes and removals, and no register read timed out"
}

group_efa_deadline() {
	check register-deadline meets_register_deadline
}
