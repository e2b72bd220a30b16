# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Failing each of the kernel's allocations in turn. kmemleak has the last word.

FAIL_SLAB=/sys/kernel/debug/failslab
FAIL_PAGE=/sys/kernel/debug/fail_page_alloc

# These caches are spared, for reasons that hold with any driver:
#   kmemleak_*       there is an object for each of the others
#   proc_dir_entry   freeing an interrupt warns if one of its files in /proc/irq is missing
#   radix_tree_node  DMA debugging switches itself off, and ib_uverbs leaks the nodes before it
choose_caches() {
	local cache
	for cache in /sys/kernel/slab/*; do
		case ${cache##*/} in
		kmemleak_* | proc_dir_entry | radix_tree_node) ;;
		*) echo "$1" >"$cache/failslab" ;;
		esac
	done
	echo Y >$FAIL_SLAB/cache-filter
}

# with_failures slab|page|slab+page COMMAND...: a soak run has the kernel log each failure's stack.
with_failures() {
	local kind
	failing=$1
	for kind in $FAIL_SLAB $FAIL_PAGE; do
		echo N >"$kind/ignore-gfp-wait"
		sized 0 2 >"$kind/verbose"
		echo 0 >"$kind/verbose_ratelimit_interval_ms"
	done
	echo N >$FAIL_PAGE/ignore-gfp-highmem
	if [[ $failing == *page ]]; then echo 0; else echo 99; fi >$FAIL_PAGE/min-order
	if [[ $failing == slab* ]]; then choose_caches 1; else choose_caches 0; fi
	tidily "${@:2}"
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

fail_user_verbs() {
	measured "$failing" fail-verbs "$(sized 10 1)"
}

fail_probe() {
	unbind_device
	measured "$failing" fail-probe "$driver_path" "$function" "$(sized 100 1)"
	bind_device
	await has_device
	renumber_gids
	verbs-stress exchange
}

fail_kernel_verbs() {
	kunit "allocation/$failing/kernel" run_consumer failing_allocations
	[[ $SOAK ]] || return 0
	grep -o 'kernel .* allocations failed.*' "$RESULTS/allocation,$failing,kernel.ktap" |
		sed "s/^/$failing: /" >>"$RESULTS/figures"
}

# For any of our devices, with kmemleak on. The slab's own need for pages varies, which shifts the
# numbers of later allocations and can pass one over. So a soak run also fails its objects alone.
group_failing_user_allocations() {
	local kind
	for kind in $(sized slab+page "slab slab+page"); do
		check "allocation/$kind/user-verbs" with_failures "$kind" fail_user_verbs
	done
	for kind in $(sized slab+page "slab page"); do
		check "allocation/$kind/probe" with_failures "$kind" fail_probe
	done
}

group_failing_allocations() {
	local kind
	for kind in $(sized slab+page "slab slab+page"); do
		check "allocation/$kind/kernel-verbs" with_failures "$kind" fail_kernel_verbs
	done
	group_failing_user_allocations
	[[ ! $SOAK ]] || check allocation/sites count_sites
	check allocation/kmemleak-is-on kmemleak_is_on
}
