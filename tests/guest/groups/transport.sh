# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the cases of iSER, SRP, RDS and 9P share.

# over_rdma SENT RECEIVED COMMAND...: meanwhile our device moves at least so many bytes.
over_rdma() {
	local sent received
	sent=$(counter tx_bytes) received=$(counter rx_bytes)
	"${@:3}"
	sent=$(($(counter tx_bytes) - sent)) received=$(($(counter rx_bytes) - received))
	echo "the device sent $sent bytes and received $received"
	((sent >= $1 && received >= $2))
}

# over_rdma_from PLACE BYTES COMMAND...: the same, for data that goes one way.
over_rdma_from() {
	if [[ $1 == here ]]; then over_rdma "$2" 0 "${@:3}"; else over_rdma 0 "$2" "${@:3}"; fi
}

has_no_connection() {
	[[ $(rdma resource show qp) != *'type RC'* ]]
}

# begin_job PLACE COMMAND...: in the background. Returns once the command has printed "ready".
begin_job() {
	local line
	if [[ $1 == here ]]; then
		exec 3< <(with_status "${@:2}")
	else
		start_in_peer with_status "${@:2}"
	fi
	read -r -t "$PATIENCE" line <&3
	limited tee /tmp/job.log <&3 &
	job_reader=$!
	exec 3<&-
	equal "$line" ready
}

job_succeeds() {
	wait "$job_reader"
	equal "$(tail -n 1 /tmp/job.log)" 'status 0'
}

# take_noise FILE BYTES
take_noise() {
	dd if="$PROGRAMS/noise" of="$1" bs=1M count="$2B" status=none
}

# holds_noise FILE BYTES
holds_noise() {
	equal "$(stat -c %s "$1")" "$2"
	cmp -n "$2" "$1" "$PROGRAMS/noise"
}
