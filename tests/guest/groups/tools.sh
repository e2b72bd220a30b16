# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The stock tools. They show interoperation; only rping and fi_pingpong look at the data.

listens_tcp() {
	[[ $(ss -Hltn "sport = :$1") ]]
}

listens_rdma() {
	[[ $(rdma resource show cm_id) == *"state LISTEN "*":$1 "* ]]
}

# pair SERVER CLIENT COMMAND...: for a tool whose client takes the server's address last.
pair() {
	local server=$1 client=$2 port
	shift 2
	port=$(case_port)
	on "$server" limited "$@" -p "$port" &
	on "$server" await listens_tcp "$port"
	on "$client" limited "$@" -p "$port" "$(address "$server")"
	wait $!
}

# pingpong SERVER CLIENT TYPE [OPTION...]
pingpong() {
	prints '^40 iters in' pair "$1" "$2" "ibv_$3_pingpong" -g 1 -n 40 -r 16 "${@:4}"
}

# udaddy_over_ipv6 SERVER CLIENT
udaddy_over_ipv6() {
	on "$1" limited udaddy -b "$(address "$1" 6)" &
	on "$1" await listens_rdma 7174
	prints '^data transfers complete' on "$2" limited udaddy -s "$(address "$1" 6)"
	wait $!
}

# bandwidth SERVER CLIENT OPERATION
bandwidth() {
	prints '^ *(65536|8) +40 ' pair "$1" "$2" "ib_$3_bw" -x 1 -n 40 -u 18 -F
}

# verified_rping SERVER CLIENT 4|6
verified_rping() {
	rping_at "$(address "$1" "$3")" "$1" "$2"
}

# rping_at ADDRESS SERVER CLIENT
rping_at() {
	local rping=(limited rping -a "$1" -p "$(case_port)" -C 10 -S 9000 -V)
	shift
	on "$1" "${rping[@]}" -s &
	on "$1" await listens_rdma "$(case_port)"
	prints '^ping data: rdma-ping-9:' on "$2" "${rping[@]}" -c -v
	wait $!
}

# check_tools NAME SERVER CLIENT
check_tools() {
	local name=$1 kind
	shift
	for kind in rc ud; do
		check "$name/$kind-pingpong" pingpong "$@" $kind
	done
	for kind in 4 6; do
		check "$name/rping-ipv$kind" verified_rping "$@" $kind
	done
	for kind in send write read atomic; do
		check "$name/$kind-bw" bandwidth "$@" $kind
	done
	# The stock provider makes address handles for no IPv6 GID but the link-local one.
	has_modern_verbs || return 0
	check "$name/ud-pingpong-ipv6" pingpong "$@" ud -g 2
	check "$name/udaddy-ipv6" udaddy_over_ipv6 "$@"
}

# The Rust driver and the device have all of these, but the stock provider cannot use them.
offers_only_old_verbs() {
	ibv_devinfo -v >/tmp/devinfo
	grep RC_RNR_NAK_GEN /tmp/devinfo
	grep -E 'max_mcast_grp:\s+0$' /tmp/devinfo
	not grep -E 'MEM_MGT_EXTENSIONS|MEM_WINDOW|XRC$|SRQ_RESIZE|max_mw:\s+[1-9]' /tmp/devinfo
}

group_stock_offers() {
	check tools/devinfo-offers-only-old-verbs offers_only_old_verbs
}

group_tools() {
	local kind
	check tools/devinfo prints 'state:.*PORT_ACTIVE' ibv_devinfo
	check_tools tools here here
	check tools/srq-pingpong pingpong here here srq -q 4
	for kind in rc ud; do
		check "tools/$kind-pingpong-events" pingpong here here $kind -e
	done
	check tools/srq-pingpong-events pingpong here here srq -q 4 -e
}

group_peer_tools() {
	check_tools tools-as-client peer here
	check_tools tools-as-server here peer
}

# fabric_pingpong SERVER CLIENT ENDPOINT
fabric_pingpong() {
	local tool=(limited fi_pingpong -p verbs -e "$3" -c -I 10 -S 65536) port
	port=$(case_port)
	on "$1" "${tool[@]}" -B "$port" &
	on "$1" await listens_tcp "$port"
	prints '^64k +10 +=10 ' on "$2" "${tool[@]}" -P "$port" "$(address "$1")"
	wait $!
}

group_peer_libfabric() {
	check libfabric/as-client fabric_pingpong peer here msg
	check libfabric/as-server fabric_pingpong here peer msg
	check libfabric/reliable-datagrams fabric_pingpong peer here rdm
}

# ucx SERVER CLIENT [NAME=VALUE...]: the counter shows that it did not fall back on TCP.
ucx() {
	grows rx_packets 50 prints '^Final: +50 ' \
		pair "$1" "$2" env "${@:3}" ucx_perftest -t tag_lat -P 0 -n 50 -w 5
}

group_peer_ucx() {
	check ucx/defaults ucx peer here
	check ucx/ud-verbs ucx here peer UCX_TLS=ud_verbs
}
