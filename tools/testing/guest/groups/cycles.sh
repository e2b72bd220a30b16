# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Loading the driver, moving data and unloading it, over and over.

cycle() {
	load_driver
	await_ready
	prints '^1\.\.1$' verbs-test rc/send/4097
	unload_driver
}

cycles() {
	local left
	unload_driver
	for ((left = $(sized 2 200); left; left--)); do cycle; done
}

group_cycles() {
	check cycles/load-traffic-unload cycles
}
