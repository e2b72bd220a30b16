# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Doing the same over and over: loading the driver, and creating objects.

cycle() {
	load_driver
	await port_is ACTIVE
	await gid_is 1 :ffff:c000:020
	prints '^1\.\.1$' verbs-test rc/send/4097 >/dev/null 2>&1
	unload_driver
}

cycle_times() {
	local left
	for ((left = $1; left; left--)); do cycle; done
}

# Prints each cache's name, its live objects and their size. Slab debugging keeps caches apart and
# their counts exact.
slab_census() {
	local pass
	for pass in 1 2; do
		echo $((pass + 1)) >/proc/sys/vm/drop_caches
		echo 1 >/sys/module/rcutree/parameters/do_rcu_barrier
	done
	awk 'NR > 2 { print $1, $2, $4 }' /proc/slabinfo
	echo "vmalloc $(wc -l </proc/vmallocinfo) 0"
}

# The smallest leak is one object in each cycle, and half of that fails.
slab_stays_flat() {
	local count
	count=$(sized 16 200)
	grep -qw slab_debug=Z /proc/cmdline
	unload_driver
	cycle_times 3
	slab_census >/tmp/slab-before
	cycle_times "$count"
	slab_census >/tmp/slab-after
	awk -v cycles="$count" '
		NR == FNR { before[$1] = $2; bytes_before += $2 * $3; next }
		{ bytes += $2 * $3; growth = $2 - before[$1] }
		growth > most { most = growth; name = $1 }
		END {
			printf "%d cycles: slab from %d to %d KiB; %s grew most, by %d objects\n",
				cycles, bytes_before / 1024, bytes / 1024, name, most
			exit !(bytes > 0 && most < cycles / 2)
		}' /tmp/slab-{before,after} | tee /tmp/growth
	[[ ! $SOAK ]] || figure "$(</tmp/growth)"
	load_driver
	works_again
}

group_cycles() {
	check cycles/slab-stays-flat slab_stays_flat
}

group_churn() {
	check churn/four-threads tidily measured churn churn 5 "$(sized 0 600)"
}
