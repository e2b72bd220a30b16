# SPDX-License-Identifier: GPL-2.0
# What check-kdir and prepare-kdir share.

SERIES=7.3

refuse() {
	printf 'Cannot build the modules: %s\n' "$*" >&2
	exit 1
}

source_tarball() {
	echo "${KSRC:-/usr/src/linux-source-$SERIES.tar.xz}"
}
