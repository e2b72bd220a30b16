# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Reliable Datagram Sockets. The trials are in tests/programs/consumers/rds-test.c.

run_rds() {
	modprobe rds_rdma
	limited rds-test "$@"
}

# rds_trial TRIAL ACTIVE PASSIVE
# RDS keeps one connection for each pair of addresses, and warns if it is unloaded with any. So that
# the active end connects, each case has an address of its own.
rds_trial() {
	local port host
	port=$(case_port) host=$((100 + port % 100))
	local -A at=([here]=192.0.2.$host [peer]=$(address peer))
	ip address add "${at[here]}/24" dev eth0
	await grep -qs ":ffff:c000:02$(printf %x $host)" "$(device_path)"/ports/1/gids/*
	# Without a neighbour entry, RDS can take five seconds to resolve the address.
	on peer busybox ping -q -c 1 "${at[here]}"
	begin_job "$3" run_rds "$1" passive "${at[$3]}" "${at[$2]}" "$port"
	on "$2" run_rds "$1" active "${at[$2]}" "${at[$3]}" "$port"
	job_succeeds
}

# Last in its boot, as the connections stay.
group_peer_rds() {
	local mib=$((1 << 20)) stream=$((96 * 9001))
	check rds-as-active/messages over_rdma $mib $mib rds_trial messages here peer
	check rds-as-active/rdma over_rdma $mib $mib rds_trial rdma here peer
	check rds-as-active/reconnect over_rdma_from here $stream rds_trial reconnect here peer
	check rds-as-passive/messages over_rdma $mib $mib rds_trial messages peer here
	check rds-as-passive/rdma over_rdma $mib $mib rds_trial rdma peer here
	check rds-as-passive/reconnect over_rdma_from peer $stream rds_trial reconnect peer here
}
