# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The byte-for-byte test in tools/testing/verbs.

group_verbs() {
	local except=()
	# The C driver ignores a region's iova.
	[[ $DRIVER != c ]] || except=('!iova/*')
	subsuite verbs verbs-test "${except[@]}"
}

# verbs_with_peer GID [ARGUMENT...]
verbs_with_peer() (
	start_in_peer exec verbs-test --serve --gid "$1"
	verbs-test --remote 3 --gid "$@"
)

group_peer_verbs() {
	subsuite verbs-to-peer verbs_with_peer 1
	subsuite verbs-from-peer verbs_with_peer 1 --reverse
}

# A little of everything, for after a change to the device or its driver.
moves_data() {
	prints '^1\.\.5$' verbs-test 'rc/[swr]*[de]/4097' atomic/add ud/send/4096
}

group_smoke() {
	check smoke/verbs moves_data
	check smoke/rping verified_rping here here 4
}
