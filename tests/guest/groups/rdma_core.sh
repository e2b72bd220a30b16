# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# rdma-core's own tests.

group_rdma_core() {
	local ours=$GUEST/../rdma-core options=()
	local lists=("$ours/passing.list")
	[[ $DRIVER != rust ]] || lists+=("$ours/rust-driver.list")
	[[ $DEVICE != efa ]] || lists=("$ours/efa/passing.list")
	if [[ $PROVIDER == rust ]]; then
		lists+=("$ours/rust-provider.list")
		options=(--all-draws)
		# A parent domain's allocator takes its memory from these.
		echo 4 >/proc/sys/vm/nr_hugepages
	fi
	if [[ ${SANITIZED:-} ]]; then
		# That case overflows a queue on purpose, and gets a finding in place of ENOMEM.
		grep -hv test_full_rq_bad_flow "${lists[@]}" >/tmp/sanitized.list
		lists=(/tmp/sanitized.list)
	fi
	subsuite rdma-core python3 -B "$ours/run_listed.py" "${options[@]}" "$PROGRAMS/rdma-core" \
		"${lists[@]}"
}
