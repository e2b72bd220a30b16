# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What tests/bench runs in its guests. A measurement prints "= NAME VALUE" for each figure.

# Has no cases. Runs each line of its input, and answers with its output and status.
group_bench_server() {
	local words
	while read -ra words; do
		cases_run=$((cases_run + 1))
		with_status "${words[@]}"
		echo "end of answer $cases_run"
	done
}

# kernel_figures CASE
kernel_figures() {
	kunit bench run_consumer "bench.$1"
	prints "\] +ok 1 $1\$" cat "$RESULTS/bench.ktap"
	grep -o '= [a-z-]* [0-9.]*$' "$RESULTS/bench.ktap"
}

# perftest_figure SERVER TOOL SIZE [OPTION...]: bytes per second.
perftest_figure() {
	local rate
	rate=$(pair "$1" here "$2" -s "$3" "${@:4}" -F -D 1 --output=message_rate | tail -n 1)
	awk -v size="$3" '{ printf "= bandwidth %.0f\n", $1 * 1e6 * size }' <<<"$rate"
}

# connected_figure SERVER read|write SIZE: the same over RC.
connected_figure() {
	local tool=("$1" "ib_$2_bw" "$3") try
	if [[ $DRIVER != siw ]]; then
		perftest_figure "${tool[@]}" -x 1 -u 18
		return
	fi
	# iWARP needs rdma_cm, and perftest's two ends then lose each other now and then.
	for try in 1 2 3 4; do
		(
			# shellcheck disable=SC2034 # "limited" reads it.
			cases_run=$((cases_run + 100 * try)) PATIENCE=15
			perftest_figure "${tool[@]}" -R
		) | grep '^= bandwidth [1-9]' && return
	done
	return 1
}

# Open MPI would fall back to TCP, where this fails.
allreduce_figures() {
	limited mpirun -H guest1,guest2 --mca pml ucx -x UCX_TLS=rc_verbs,ud_verbs,self \
		"$RESULTS/allreduce"
}

# fio_on_nvme OPTION...
fio_on_nvme() {
	limited fio --name=nvme --filename="$NVME_DISK" --direct=1 --ioengine=io_uring --iodepth=16 \
		--bs=4k --verify_state_save=0 --output-format=terse "$@"
}

# Each block holds its own offset, over and over.
NVME_PATTERN=(--size=16m --verify=pattern --verify_pattern=%o)

open_nvme() {
	start_target "$(address here)" N
	connect_host "$(address here)"
	fio_on_nvme --rw=write "${NVME_PATTERN[@]}" --do_verify=0
}

nvme_figure() {
	fio_on_nvme --rw=randread --size=16m --time_based --runtime=1500ms --gtod_reduce=1 |
		awk -F ';' '$5 == 0 { print "= reads", $8 }'
}

# Checking each block would take longer than reading it, so it has a pass of its own.
close_nvme() {
	fio_on_nvme --rw=randread "${NVME_PATTERN[@]}"
	disconnect_host
	stop_target
}

# nvme_is_intact SERVER: the target reads and writes by RDMA.
nvme_is_intact() {
	on "$1" start_target "$(address "$1")" N
	connect_host "$(address "$1")"
	write_and_read_back 8
	disconnect_host
	on "$1" stop_target
}

# intact SERVER CASE...: those cases of the verbs test pass. It cannot run on iWARP, but NVMe can.
intact() {
	local test=(verbs-test)
	if [[ $DRIVER == siw ]]; then
		nvme_is_intact "$1"
		return
	fi
	[[ $1 == here ]] || test=(verbs_with_peer 1)
	shift
	prints "^1\.\.$#\$" "${test[@]}" "$@"
}

# Leaves QPs open until release_qps.
hold_qps() {
	mkfifo /tmp/holding
	workload hold >/tmp/holding 2>&1 &
	echo $! >/tmp/holder
	prints '^holding$' head -n 1 /tmp/holding
	rm /tmp/holding
}

release_qps() {
	local holder
	holder=$(</tmp/holder)
	kill "$holder"
	await not test -e "/proc/$holder/fd/0"
}

gives_figure() {
	prints '^= [a-z]+ [0-9.]*[1-9]' "$@"
}

# perftest calibrates its clock after the traffic. If a busy host spoils that, it says so and
# reports a rate of 0.
perftest_gives_figure() {
	connected_figure here write 64 2>&1 |
		prints '^= bandwidth [1-9]|^Correlation coefficient' cat
}

nvme_gives_figure() {
	open_nvme
	gives_figure nvme_figure
	close_nvme
}

# The measurements still run, and what they move is intact. No figure is judged.
group_bench_smoke() {
	local name
	check bench/nvme nvme_gives_figure
	check bench/perftest perftest_gives_figure
	for name in round-trip qps register; do
		check "bench/$name" gives_figure workload $name
	done
	check bench/sends gives_figure workload sends 100
}

group_kernel_bench_smoke() {
	check bench/kernel-sends gives_figure kernel_figures sends
}
