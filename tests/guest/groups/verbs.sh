# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The byte-for-byte test in tests/programs/verbs.

# The stock provider for PVRDMA has only the verbs of its time.
has_modern_verbs() {
	[[ $PROVIDER == rust || $DRIVER == rxe ]]
}

# The program finds out for itself which cases a provider can run.
finds_provider() {
	local count=0
	! has_modern_verbs || count=1
	prints "^1\.\.$count\$" verbs-test inline/send
}

group_verbs() {
	local except=()
	check verbs/finds-provider finds_provider
	# The C driver ignores a region's iova.
	[[ $DRIVER != c ]] || except=('!iova/*')
	subsuite verbs verbs-test "${except[@]}"
}

# For the profile "esxi", where the device cannot tell the first process from the kernel.
group_esxi() {
	check esxi/limits prints 'max_qp_wr:\s+1024$' ibv_devinfo -v
	subsuite verbs verbs-test '!iova/*' '!error/unsupported/opcode/*' '!*/8388608'
}

# verbs_with_peer GID [ARGUMENT...]
verbs_with_peer() (
	start_in_peer exec verbs-test --serve --gid "$1"
	verbs-test --remote 3 --gid "$@"
)

over_ipv6() {
	prints '^1\.\.6$' verbs_with_peer 2 "$@" 'rc/*/4097' atomic/add
	prints '^1\.\.2$' verbs_with_peer 0 "$@" 'ud/*/4096'
	prints '^1\.\.3$' verbs_with_peer 2 "$@" 'ud/*/4096' uc/long/write
}

group_peer_verbs() {
	subsuite verbs-to-peer verbs_with_peer 1
	subsuite verbs-from-peer verbs_with_peer 1 --reverse
	check verbs-to-peer/ipv6 over_ipv6
	check verbs-from-peer/ipv6 over_ipv6 --reverse
}

# A little of everything, for after a change to the device or its driver.
moves_data() {
	prints '^1\.\.5$' verbs-test 'rc/[swr]*[de]/4097' atomic/add ud/send/4096
}

group_smoke() {
	check smoke/verbs moves_data
	check smoke/rping verified_rping here here 4
}

# Has no cases. Each process otherwise loads every provider, which is slow on the debug kernel.
group_one_provider() {
	find /etc/libibverbs.d -type f ! -name "$STOCK_NAME.driver" -delete
}
