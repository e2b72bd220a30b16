# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# rdma-core's own tests.

group_rdma_core() {
	local ours=$GUEST/../rdma-core
	local lists=("$ours/passing.list")
	[[ $DRIVER != rust ]] || lists+=("$ours/rust-only.list")
	[[ $DEVICE != efa ]] || lists=("$ours/efa/passing.list")
	subsuite rdma-core python3 -B "$ours/run_listed.py" "$PROGRAMS/rdma-core" "${lists[@]}"
}
