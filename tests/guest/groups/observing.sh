# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What an administrator can see: counters, resources and port events.

# grows COUNTER LEAST COMMAND...
grows() {
	local before after
	before=$(counter "$1")
	"${@:3}"
	after=$(counter "$1")
	echo "$1 went from $before to $after"
	((after - before >= $2))
}

# A server that waits for its client holds one of each object.
shows_details() {
	ibv_srq_pingpong -g 1 -q 1 -r 16 -p "$(case_port)" &
	await listens_tcp "$(case_port)"
	prints 'comm ibv_srq_pingpon.* drv_[a-z_]+ ' rdma -dd -o resource show "$1"
	kill $!
	wait $! || true
}

group_peer_statistics() {
	local write=(verbs_with_peer 1 rc/write/4097) read=(verbs_with_peer 1 rc/read/4097) kind
	check statistic/tx-packets grows tx_packets 2 "${write[@]}"
	check statistic/tx-bytes grows tx_bytes 4097 "${write[@]}"
	check statistic/rx-packets grows rx_packets 2 "${read[@]}"
	check statistic/rx-bytes grows rx_bytes 4097 "${read[@]}"
	check statistic/retransmissions grows retransmitted_packets 2 \
		verbs_with_peer 1 error/retry-exceeded
	check statistic/drops grows rx_drop_icrc 1 verbs_with_peer 1 --pvrdma frame/dropped/icrc
	for kind in qp cq mr srq; do
		check "resource/$kind" shows_details $kind
	done
}

port_events() {
	grep -o 'IBV_EVENT_PORT_[A-Z]*' /tmp/events | uniq | xargs
}

port_events_are() {
	[[ $(port_events) == "$1" ]]
}

port_follows_link() {
	stdbuf -oL ibv_asyncwatch >/tmp/events &
	await grep -q 'async event FD' /tmp/events
	ip link set eth0 down
	await port_events_are IBV_EVENT_PORT_ERR
	port_is DOWN
	configure_link
	await port_events_are 'IBV_EVENT_PORT_ERR IBV_EVENT_PORT_ACTIVE'
	kill $!
	wait $! || true
	moves_data
}

group_port() {
	check port/follows-link port_follows_link
}
