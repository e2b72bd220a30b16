# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the kernel's tools on the built crate, inside the Debian root. The caller sets `out`, and
# `kernel` to the name of the one at /kbuild.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
top=${here%/tests/rust-api}
modules=$top/build/modules-${kernel:?}

export RUSTC_BOOTSTRAP=1 RUST_MODFILE=checks RDMA_BINDINGS=$modules/rust/bindings/generated.rs

kbuild() {
	local llvm
	llvm=$(sed -n 's/^CONFIG_CC_IS_CLANG=y/1/p' /kbuild/.config)
	mkdir -p "${out:?}"
	make -s -C /kbuild M="$here" MO="$out" LLVM="$llvm" "$@"
}

# Needs the flags that `kbuild` has written.
document() {
	rustdoc "@$out/rust-flags" "$@" "$top/rust/rdma/rdma.rs"
}
