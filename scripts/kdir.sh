# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034
# What check-kdir and prepare-kdir share.

SERIES=7.3

refuse() {
	printf 'Cannot build the modules: %s\n' "$*" >&2
	exit 1
}
