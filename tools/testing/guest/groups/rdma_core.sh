# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# rdma-core's own tests.

group_rdma_core() {
	local ours=$GUEST/../rdma-core
	subsuite rdma-core python3 -B "$ours/run_listed.py" "$PROGRAMS/rdma-core" "$ours/passing.list"
}
