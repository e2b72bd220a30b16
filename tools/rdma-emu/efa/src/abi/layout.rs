// SPDX-License-Identifier: GPL-2.0

//! The kernel's C headers, which tests hold the ABI against.

pub(super) use rdma_emu_model::{constants, structures};

#[cfg(test)]
pub(super) const PREFIX: &str = "EFA_";

#[cfg(test)]
pub(super) fn headers() -> String {
    let read = |name| format!("drivers/infiniband/hw/efa/efa_{name}_defs.h");
    ["common", "regs", "admin", "admin_cmds", "io"]
        .map(|name| rdma_emu_model::layout::kernel_file(&read(name)))
        .concat()
}
