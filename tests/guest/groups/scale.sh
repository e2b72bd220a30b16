# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The most that the device offers, and fairness under it. These need a guest of 3 GiB.

EMULATOR_MEBIBYTES=192
# How long "at once" and "not starved" may take, in microseconds.
AT_ONCE=1000000

# qp_cost COUNT: prints the nanoseconds of a QP, and its bytes in the guest and in the emulator.
# The emulator keeps memory that it has freed, so its baseline is from before any of these runs.
qp_cost() {
	local peak cost
	start_trial many-qps "$1"
	trial_says before
	[[ -e /tmp/emulator-baseline ]] || ask_host emulator-kibibytes >/tmp/emulator-baseline
	resume_trial
	trial_says peak
	peak=$(ask_host emulator-kibibytes)
	resume_trial
	cost=$(trial_line)
	trial_passes
	echo "$cost $(((peak - $(</tmp/emulator-baseline)) * 1024 / $1))"
}

# cost_of COUNT: the fastest run's time, and the first run's memory.
cost_of() {
	local run
	for ((run = $(sized 1 5); run; run--)); do qp_cost "$1"; done >/tmp/costs
	echo "$(sort -n /tmp/costs | awk 'NR == 1 { print $1 }') $(awk 'NR == 1 { print $2, $3 }' /tmp/costs)"
}

cost_is_linear() {
	local what=("ns" "bytes of the guest" "bytes of the emulator") few many index
	cost_of 400 >/tmp/few
	cost_of "$(sized 4096 4000)" >/tmp/many
	read -ra few </tmp/few
	read -ra many </tmp/many
	for index in $(sized "1 2" "0 1 2"); do
		echo "${what[index]}: ${few[index]}, then ${many[index]}"
		[[ ! $SOAK ]] ||
			figure "a QP among 400 and among 4,000: ${few[index]} and ${many[index]} ${what[index]}"
		((many[index] > 0 && 2 * many[index] <= 3 * few[index]))
	done
}

cap_emulator() {
	equal "$(ask_host cap-emulator $EMULATOR_MEBIBYTES)" $EMULATOR_MEBIBYTES
}

group_largest_region() {
	check scale/2-gib-region verbs-stress largest-region
}

# For the rig, and before anything else has used the device.
group_scale() {
	check scale/cap-emulator cap_emulator
	check scale/cost-of-a-qp cost_is_linear
	# The quick run has just used that many.
	[[ ! $SOAK ]] || check scale/4096-qps qp_cost 4096
	group_largest_region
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
