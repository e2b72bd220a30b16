# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Failing each of the kernel's allocations in turn. kmemleak has the last word.

# Every slab and page allocation counts. A soak run has the kernel log the stack of each failure.
prepare_failures() {
	local pages=/sys/kernel/debug/fail_page_alloc kind
	for kind in /sys/kernel/debug/failslab $pages; do
		echo N >"$kind/ignore-gfp-wait"
		sized 0 2 >"$kind/verbose"
		echo 0 >"$kind/verbose_ratelimit_interval_ms"
	done
	echo N >$pages/ignore-gfp-highmem
	echo 0 >$pages/min-order
	spare_kmemleak
}

# It has an allocation of its own for each of the others, and would double the run.
spare_kmemleak() {
	local cache
	[[ -d /sys/kernel/slab/kmemleak_object ]] || return 0
	for cache in /sys/kernel/slab/*; do
		[[ $cache == */kmemleak_* ]] || echo 1 >"$cache/failslab"
	done
	echo Y >/sys/kernel/debug/failslab/cache-filter
}

# It gives up for good if it runs out of memory.
kmemleak_is_on() {
	echo scan=off >/sys/kernel/debug/kmemleak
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

with_failures() {
	prepare_failures
	tidily "$@"
}

# For any of our devices.
group_failing_user_allocations() {
	check allocation/user-verbs with_failures measured fail-nth fail-verbs "$(sized 10 1)"
	check allocation/probe with_failures fail_probe
}

group_failing_allocations() {
	group_failing_user_allocations
	check allocation/kernel-verbs with_failures fail_kernel_verbs
	[[ ! $SOAK ]] || check allocation/sites count_sites
	check allocation/kmemleak-is-on kmemleak_is_on
}
