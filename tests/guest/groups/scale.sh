# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The most that the device offers, and fairness under it. These need a guest of 3 GiB.

# How long "at once" and "not starved" may take, in microseconds.
AT_ONCE=1000000

group_largest_region() {
	check scale/2-gib-region verbs-stress largest-region
}

group_fairness() {
	check fairness/1-gib-transfers timed $AT_ONCE "slowest beside 1 GiB transfers" long-transfers
	check fairness/endless-rnr grows rnr_naks_sent 1000 \
		timed $AT_ONCE "slowest beside endless RNR" endless-rnr
	check fairness/deregistration verbs-stress deregister 32
}

# one_too_many KIND TAKEN: the kernel and the trial's own objects have taken some.
one_too_many() {
	check "limit/$1" timed $AT_ONCE "refusing one $1 too many" count-limit "$@"
}

group_size_limits() {
	check limit/sizes timed $AT_ONCE "slowest refusal of a size" size-limits
}

group_limits() {
	group_size_limits
	one_too_many context 2
	one_too_many srq 1
	one_too_many ah 0
	[[ $SOAK ]] || return 0
	one_too_many pd 2
	one_too_many cq 3
	one_too_many qp 3
	one_too_many mr 2
	check limit/pages timed $((5 * AT_ONCE)) "refusing the 64th GiB" page-limit 64
}
