// SPDX-License-Identifier: GPL-2.0

//! Hands the target that `$FUZZ_TARGET` names to libFuzzer. `fuzz/run` builds and starts this.

#![no_main]

use std::sync::LazyLock;

use rdma_emu_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("FUZZ_TARGET must name a target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
