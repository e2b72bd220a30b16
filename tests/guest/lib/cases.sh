# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Running cases and reporting them.

# Seconds. Only a failing case waits this long.
PATIENCE=120
cases_run=0

abandon_case() {
	echo "${BASH_SOURCE[1]##*/}:${BASH_LINENO[0]}: status $1 from: $2" >&2
	jobs -p | xargs -r kill 2>/dev/null
	exit 1
}

# Runs a command in a subshell that ends, with its jobs, at the first failure. As with "set -e",
# a failure within a function goes unseen if that is called under "if", "!", "&&" or "||".
strictly() (
	set -E -o pipefail
	trap 'abandon_case $? "$BASH_COMMAND"' ERR
	"$@"
)

# check NAME COMMAND...: one case.
check() {
	local name=$1 start=$SECONDS status
	shift
	[[ $name == *"$ONLY"* ]] || return 0
	: >/tmp/case.log
	strictly "$@" >>/tmp/case.log 2>&1 </dev/null
	status=$?
	cases_run=$((cases_run + 1))
	if ((status)); then
		sed 's/^/# /' /tmp/case.log
		printf 'not '
	fi
	echo "ok $cases_run $name # $((SECONDS - start)) s"
}

# subsuite NAME COMMAND...: cases from a command that prints TAP, and takes a last argument
# that selects among them.
subsuite() {
	local name=$1 pattern="*${ONLY#"$1"/}*" start=$SECONDS
	shift
	[[ $name != *"$ONLY"* ]] || pattern='*'
	"$@" "$pattern" >"$RESULTS/${name//\//,}.tap" 2>&1 </dev/null
	echo "# $name took $((SECONDS - start)) s"
}

# kunit NAME COMMAND...: cases from the KUnit suites that the command makes the kernel run.
kunit() {
	local name=$1 mark="kunit $RANDOM$RANDOM"
	shift
	echo "$mark" >/dev/kmsg
	"$@"
	dmesg | sed "1,/$mark/d" >"$RESULTS/${name//\//,}.ktap"
}

# A measurement, which a soak run shows.
figure() {
	echo "$*" >>"$RESULTS/figures"
}

# sized QUICK LONG: prints the one that this run wants.
sized() {
	if [[ $SOAK ]]; then echo "$2"; else echo "$1"; fi
}

milliseconds() {
	echo $((${EPOCHREALTIME/./} / 1000))
}

# within SECONDS WHAT COMMAND...: a soak run times the command, and fails if it takes longer.
within() {
	local start took
	start=$(milliseconds)
	"${@:3}"
	took=$(($(milliseconds) - start))
	[[ $SOAK ]] || return 0
	figure "$2: $took ms"
	((took <= $1 * 1000))
}

print_plan() {
	echo "1..$cases_run"
}

# A port for each case, so that a server left by a failed one does not fail the next.
case_port() {
	echo $((18000 + cases_run))
}

limited() {
	timeout --kill-after=5 "$PATIENCE" "$@"
}

# Waits until a command succeeds.
await() {
	local deadline=$((SECONDS + PATIENCE))
	until "$@"; do
		if ((SECONDS > deadline)); then
			echo "still false after $PATIENCE s: $*" >&2
			return 1
		fi
		sleep 0.1
	done
}

# Unlike "!", this fails a case.
not() {
	if "$@"; then return 1; fi
}

equal() {
	[[ $1 == "$2" ]] || {
		echo "got '$1', not '$2'" >&2
		return 1
	}
}

# prints PATTERN COMMAND...: the command succeeds, and a line of its output matches.
prints() {
	"${@:2}" | tee -a /dev/stderr | grep -E -- "$1" >/dev/null
}
