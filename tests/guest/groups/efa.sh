# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Traffic on the EFA device: tests/programs/efa, the stock tools and libfabric.

# The C driver has completion counters and user-supplied CQ buffers, and passes the refusal of a
# destruction on.
EFA_RUST_ONLY='@(unsupported|refused)/*'

# efa_cases [UNWANTED]
efa_cases() {
	echo 2 >/proc/sys/vm/nr_hugepages
	subsuite efa efa-test "!$1"
}

group_efa_verbs() {
	if [[ $DRIVER == c ]]; then efa_cases "$EFA_RUST_ONLY"; else efa_cases; fi
}

# For the debug kernel: without the cases that take long, or that only the device has a part in.
group_efa_short_verbs() {
	efa_cases '@(data/@(srd-*|ud-inline)|mr/@(chained|huge)-*|error/!(flush)|channel/many-*)'
}

# efa_exchange PLACE ORDER: every kind of request both ways, with all bytes compared.
efa_exchange() (
	if [[ $1 == here ]]; then
		prints "came ($2)" sh -c 'efa-test data/exchange 2>&1'
		return
	fi
	start_in_peer exec efa-test --exchange
	prints "came ($2)" sh -c 'efa-test --exchange <&3 2>&1'
)

# efa_pingpong SERVER dgram|rdm [FABRIC]: by default rdm is plain SRD, with messages of one packet.
# The fabric "efa" adds protocols for longer ones.
efa_pingpong() {
	local tool=(env FI_EFA_ENABLE_SHM_TRANSFER=0 timeout "$PATIENCE" fi_pingpong -p efa -e "$2")
	local port sent largest=4k
	tool+=(-c -I 4)
	[[ ! $3 ]] || tool+=(-f "$3") largest=1m
	port=$(case_port) sent=$(counter tx_pkts)
	on "$1" "${tool[@]}" -B "$port" &
	on "$1" await listens_tcp "$port"
	prints "^$largest +4 +=4 " "${tool[@]}" -P "$port" "$(address "$1")"
	wait $!
	(($(counter tx_pkts) > sent))
}

# efa_bandwidth SERVER OPERATION SIZE
efa_bandwidth() {
	prints "^ *$3 +200 " pair "$1" here "ib_$2_bw" -c SRD -x 0 -s "$3" -n 200 -F
}

# with_faults PLACE 'FAULT...' COMMAND...: on what this guest sends, and on what PLACE does.
# With this seed each rule fires within 20 packets, and every case sends more.
with_faults() {
	local place places=(here) faults
	[[ $1 == here ]] || places+=("$1")
	read -ra faults <<<"$2"
	for place in "${places[@]}"; do
		on "$place" rdma-fault add "${faults[@]/%/,chance=0.2,seed=1}"
	done
	"${@:3}"
	for place in "${places[@]}"; do on "$place" all_fired; done
}

# check_on_bad_wire NAME PLACE 'FAULT...' COMMAND...
check_on_bad_wire() {
	check "$1" with_faults "${@:2}"
	rdma-fault clear
	[[ $2 == here ]] || on "$2" rdma-fault clear
}

# check_efa_traffic NAME PLACE
check_efa_traffic() {
	check "$1/dgram" efa_pingpong "$2" dgram
	check "$1/rdm" efa_pingpong "$2" rdm
	check "$1/rdm-protocols" efa_pingpong "$2" rdm efa
	check "$1/send-bw" efa_bandwidth "$2" send 8192
	check "$1/read-bw" efa_bandwidth "$2" read 65536
	# Nothing repeats a datagram that is lost, fi_pingpong included.
	check_on_bad_wire "$1/bad-wire/dgram" "$2" reorder efa_pingpong "$2" dgram
	check_on_bad_wire "$1/bad-wire/rdm" "$2" 'loss reorder' efa_pingpong "$2" rdm
	check_on_bad_wire "$1/bad-wire/rdm-protocols" "$2" 'loss reorder' efa_pingpong "$2" rdm efa
	check_on_bad_wire "$1/bad-wire/exchange" "$2" 'loss corrupt duplicate reorder delay' \
		efa_exchange "$2" 'out of order'
}

group_efa_tools() {
	check tools/fi-info prints '^ +domain: efa_0-rdm$' fi_info -p efa
	check tools/ud-pingpong-events prints '^40 iters in' \
		pair here here ibv_ud_pingpong -g 0 -n 40 -r 16 -e
	check_efa_traffic tools here
}

group_peer_efa() {
	check peer/exchange efa_exchange peer 'in order|out of order'
	check_efa_traffic peer peer
}

# For a device with --out-of-order. Starts on the C driver, and ends on the Rust one.
group_efa_out_of_order() {
	check c/exchange efa_exchange here 'out of order'
	rmmod efa
	load_driver
	check rust/exchange efa_exchange here 'out of order'
}

group_efa_rdm() {
	check rdm-protocols efa_pingpong here rdm efa
}

# on_hardware_profile NAME [UNWANTED]
on_hardware_profile() {
	subsuite "$1" efa-test "!@(mr/@(chained|huge)-*|error/unreachable|channel/many-*|$2)"
	check "$1/largest-region" efa-test --region
	check "$1/rdm-protocols" efa_pingpong here rdm efa
}

# For a device with --profile hardware. Starts on the C driver, which shows that a device may
# behave like that, and ends on the Rust one.
group_efa_hardware_profile() {
	# The C driver loses the PD that the device is too busy to destroy.
	on_hardware_profile c "$EFA_RUST_ONLY|error/too-many-pds"
	rmmod efa
	load_driver
	on_hardware_profile rust
	check rust/nothing-left-at-unbind tidily efa_works
}

# For a guest with 3 GiB. Half of the region is also the longest write.
group_efa_large_region() {
	check region-of-2-gib efa-test --region=2048
}
