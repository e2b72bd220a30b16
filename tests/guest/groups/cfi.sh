# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Shows that a kernel checks indirect calls, so that the other groups prove something on it.

cfi_is_enforced() {
	zcat /proc/config.gz >/tmp/config
	grep -x CONFIG_CFI=y /tmp/config
	grep -x '# CONFIG_CFI_PERMISSIVE is not set' /tmp/config
	not grep -w cfi /proc/cmdline
}

# The hash of a function's type comes before it, under a symbol of its own.
rust_has_type_hashes() {
	grep -m1 " __cfi__R.*\[$1\]" /proc/kallsyms
}

group_cfi() {
	check cfi/enforced cfi_is_enforced
	check cfi/abstractions rust_has_type_hashes rust_rdma
	check cfi/driver rust_has_type_hashes "${STOCK_NAME}_rust"
}
