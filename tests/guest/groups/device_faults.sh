# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# A device that fails or lies. device-faults.list has the faults, and what should come of each.

VICTIM=/sys/module/rdma_victim/parameters
# Seconds after which the C driver counts as hung: the timeouts of four commands.
HUNG_AFTER=45

# victim SECONDS [srq]: prints how a kernel consumer fares that waits this long for a completion.
# EFA serves only processes.
victim() {
	if [[ $DEVICE == efa ]]; then
		limited efa-test --victim
		return
	fi
	if [[ ${2-} == srq ]]; then echo Y; else echo N; fi >$VICTIM/shared
	echo "$1" >$VICTIM/run
	echo "$(<$VICTIM/run)"
}

# Leaves the device unbound, as each trial finds and leaves it.
prepare_trials() {
	locate_device
	modprobe rdma_victim
	unbind_device
}

unbind_if_bound() {
	[[ ! -e $driver_path/$function ]] || unbind_device
}

# provoke WHEN SECONDS RULE...: prints the outcome, once the device is unbound again.
provoke() {
	local when=$1 seconds=$2 outcome
	shift 2
	[[ $when != probe ]] || ask_emulator add "$@"
	bind_device 2>/dev/null || true
	[[ $when == probe ]] || ask_emulator add "$@"
	[[ $when != flood ]] || await all_fired 2000
	case $when in
	user)
		outcome='open fails'
		! ibv_devinfo &>/dev/null || outcome=works
		;;
	provider)
		outcome=$(limited provider-test --victim)
		;;
	cm)
		outcome='connect fails'
		rping -c -a "$(address here)" &>/dev/null &
		await all_fired
		;;
	*)
		outcome=$(victim "$seconds" "$when")
		;;
	esac
	unbind_if_bound
	[[ $when != cm ]] || ! wait $! || outcome=works
	echo "$outcome"
}

# trial LIMIT WHEN SECONDS RULE...: sets "outcome", "fired", and "said", the kernel's messages.
trial() {
	local lines line
	read -rt "$1" outcome < <(provoke "${@:2}") || outcome=hang
	[[ $outcome != hang ]] || : >/tmp/stop-trials
	count_firings
	ask_emulator clear
	said=()
	mapfile -t lines < <(exec dmesg -ct -l emerg,alert,crit,err,warn)
	for line in "${lines[@]}"; do
		[[ $line =~ probe\ with\ driver|(callbacks|messages)\ suppressed ]] || said+=("$line")
	done
}

# each_fault COMMAND...: runs it with the columns of each row, until one stops the trials.
each_fault() {
	local when rules wanted message list=device-faults.list
	[[ $DEVICE != efa ]] || list=efa-faults.list
	while [[ ! -e /tmp/stop-trials ]] && IFS='|' read -r when rules wanted message <&4; do
		[[ $when == [a-z]* ]] || continue
		rules=${rules# } wanted=${wanted# }
		"$@" "${when%% *}" "${rules% }" "${wanted% }" "${message# }"
	done 4<"$GUEST/$list"
}

# said_only PATTERNS SECONDS: one message for each, repeated no faster than the rate limit allows.
said_only() {
	local patterns=() line seen=0 last=
	[[ $1 == - ]] || mapfile -t patterns <<<"${1// & /$'\n'}"
	for line in "${said[@]}"; do
		[[ $line != "$last" ]] || continue
		[[ $line =~ ^${driver_path##*/}\ $function.*${patterns[seen]} ]]
		last=$line seen=$((seen + 1))
	done
	equal $seen ${#patterns[@]}
	((${#said[@]} <= 10 * (2 + $2 / 5)))
}

survives() {
	local when=$1 rules wanted=$3 seconds=$PATIENCE start=$SECONDS outcome fired said
	read -ra rules <<<"$2"
	[[ $wanted != timeout* ]] || seconds=1
	trial $((2 * PATIENCE)) "$when" "$seconds" "${rules[@]}"
	printf '%s\n' "fired $fired times: $outcome" "${said[@]}"
	printf '%s\n' "$when $2 | $outcome | ${#said[@]} | ${said[*]#*: }" >>"$RESULTS/observed"
	((fired > 0))
	[[ $outcome =~ ^($wanted)$ && $outcome != BROKEN* ]]
	said_only "$4" $((SECONDS - start))
}

check_fault() {
	check "device-faults/$1/${2// /+}" survives "$@"
}

back_to_work() {
	bind_device
	equal "$(victim "$PATIENCE")" works
}

fails_at_once() {
	equal "$(victim "$PATIENCE")" 'query-port -5'
}

# Several commands are queued when the device falls silent, and only the first is sent.
dead_after_one_timeout() {
	local reader readers watcher
	stdbuf -oL ibv_asyncwatch >/tmp/events &
	watcher=$!
	await grep -qs 'async event FD' /tmp/events
	rdma-fault add ignore-command
	for reader in 1 2 3; do
		not cat /sys/class/infiniband/*/ports/1/state &
		readers[reader]=$!
	done
	for reader in "${readers[@]}"; do within 15 "a queued command's failure" wait "$reader"; done
	within 1 "a command to the dead device" fails_at_once
	equal "$(rdma-fault show)" '1 ignore-command'
	await grep -q IBV_EVENT_DEVICE_FATAL /tmp/events
	kill "$watcher"
	rdma-fault clear
}

group_device_faults() {
	prepare_trials
	dmesg -C
	each_fault check_fault
	if [[ -e /tmp/stop-trials ]]; then
		echo "Bail out! The driver hangs"
		exit 1
	fi
	check device-faults/works-afterwards back_to_work
	check device-faults/dead-after-one-timeout dead_after_one_timeout
	unbind_if_bound
	rmmod rdma_victim
}

# By itself, for the limits on the wall clock.
group_dead_device() {
	modprobe rdma_victim
	check device-faults/dead-after-one-timeout dead_after_one_timeout
}

# The seed picks what to lie about. Any outcome will do that keeps the verbs' promises.
random_lies() {
	local seed outcome fired said lied=0 seeds=25
	local kinds=(bad-capability "bad-"{response,completion,index}",chance=0.3")
	for ((seed = 0; seed < seeds; seed++)); do
		trial $((2 * PATIENCE)) probe 1 "${kinds[seed % ${#kinds[@]}]},seed=$seed"
		echo "seed $seed: $outcome"
		[[ $outcome != hang && $outcome != BROKEN* ]]
		((fired == 0)) || lied=$((lied + 1))
	done
	figure "$seeds seeds, of which $lied told a lie"
	((lied > seeds / 2))
}

group_random_lies() {
	prepare_trials
	check random-lies/survived random_lies
	check random-lies/works-afterwards back_to_work
	rmmod rdma_victim
}

# Records what happens, and judges nothing. The host boots again after a crash or a hang, and
# this goes on with the first fault that has not been tried.
observe() {
	local rules outcome fired said
	# The C driver has no kernel SRQs, and nothing for our provider.
	[[ $1 != srq && $1 != provider ]] || return 0
	! grep -qsxF "$1 $2" "$RESULTS/tried" || return 0
	echo "$1 $2" >>"$RESULTS/tried"
	read -ra rules <<<"$2"
	trial $HUNG_AFTER "$1" 3 "${rules[@]}"
	echo "$1 $2 | $outcome | $fired | ${#said[@]}" >>"$RESULTS/observed"
	[[ $(</proc/sys/kernel/tainted) == "$taint" ]] || : >/tmp/stop-trials
}

group_observe_faults() {
	local taint
	prepare_trials
	taint=$(</proc/sys/kernel/tainted)
	dmesg -C
	each_fault observe
	# Powering off would wait for a driver that hangs.
	[[ ! -e /tmp/stop-trials ]] || echo b >/proc/sysrq-trigger
	: >"$RESULTS/finished"
}
