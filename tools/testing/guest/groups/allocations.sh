# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Failing each of the kernel's allocations in turn. kmemleak has the last word.

# Every slab and page allocation counts. A soak run has the kernel log the stack of each failure.
prepare_failures() {
	local pages=/sys/kernel/debug/fail_page_alloc kind
	for kind in /sys/kernel/debug/failslab $pages; do
		echo N >$kind/ignore-gfp-wait
		sized 0 2 >$kind/verbose
		echo 0 >$kind/verbose_ratelimit_interval_ms
	done
	echo N >$pages/ignore-gfp-highmem
	echo 0 >$pages/min-order
}

# A site is a call stack. Allocations that ask for no warning leave none.
count_sites() {
	awk '
		/FAULT_INJECTION/ { stack = ""; inside = 1 }
		inside && /\+0x/ && !/ \? |RIP:/ { stack = stack $(NF - /\]\r?$/) }
		inside && /_rust\]|\[rust_rdma\]/ && !/ \? / { ours = 1 }
		inside && /<\/TASK>/ {
			if (!seen[stack]++) { sites++; our_sites += ours }
			inside = ours = 0
		}
		END {
			print sites + 0, "call stacks failed,", our_sites + 0, "through our modules"
			exit !our_sites
		}' "$RESULTS/guest-console.log" >>"$RESULTS/figures"
}

fail_probe() {
	unbind_device
	measured fail-nth fail-probe "$driver_path" "$function" "$(sized 150 1)"
	bind_device
	await has_device
	renumber_gids
	verbs-stress exchange
}

fail_kernel_verbs() {
	kunit allocation/kernel run_consumer failing_allocations
	[[ $SOAK ]] || return 0
	grep -o 'kernel .* allocations failed.*' "$RESULTS/allocation,kernel.ktap" |
		sed 's/^/fail-nth: /' >>"$RESULTS/figures"
}

# For any of our devices.
group_failing_user_allocations() {
	prepare_failures
	check allocation/user-verbs tidily measured fail-nth fail-verbs "$(sized 10 1)"
	check allocation/probe tidily fail_probe
}

group_failing_allocations() {
	prepare_failures
	check allocation/kernel-verbs tidily fail_kernel_verbs
	group_failing_user_allocations
	[[ ! $SOAK ]] || check allocation/sites count_sites
}
