# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Our provider within one guest, and samples/ud_server. The verbs test has its cases for the wire.

group_provider() {
	subsuite provider provider-test
}

# For a guest with two CPUs.
group_provider_threads() {
	check provider/threads-in-parallel provider-test 'threads/*'
	subsuite provider provider-test --slow
}

# For a device with --disable windows,multicast,xrc,reshape,source-gid,uc,quiet-doorbells.
group_fewer_extensions() {
	subsuite lacking provider-test --lacking
	check lacking/other-verbs intact here inline/limit/four-packets inline/ud
}

# The program links with our provider, which must leave the device alone all the same.
group_provider_aside() {
	subsuite aside provider-test --aside
}

# hold_objects tidy|leave
hold_objects() {
	coproc TRIAL { exec provider-test --hold "$1"; }
	adopt_trial
	trial_says holding
}

exit_with_objects() {
	hold_objects leave
	resume_trial
	trial_passes
}

unbind_with_objects() {
	local resets
	locate_device
	resets=$(emulator_said "$LEFT_AT_RESET")
	hold_objects tidy
	unbind_device
	equal "$(emulator_said "$LEFT_AT_RESET")" "$resets"
	resume_trial
	trial_passes
	bind_device
	await has_device
	renumber_gids
}

group_provider_leftovers() {
	check leftovers/exit tidily exit_with_objects
	check leftovers/unbind unbind_with_objects
}

# answers_stranger CLIENT WHENCE: one server, over both networks.
answers_stranger() {
	local number
	coproc TRIAL { exec ud_server; }
	adopt_trial
	number=$(trial_line)
	equal "$(on "$1" limited ud_client "$(address here 4)" "$number" four)" \
		"::ffff:$(address "$1" 4), over IPv4, $2, said: four"
	equal "$(on "$1" limited ud_client "$(address here 6)" "$number" six)" \
		"$(address "$1" 6), over IPv6, $2, said: six"
	kill_trial
}

group_ud_server() {
	check ud-server/own-port answers_stranger here 'on this port'
}

group_peer_ud_server() {
	check ud-server/peer answers_stranger peer 'across the link'
}
