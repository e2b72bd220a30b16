// SPDX-License-Identifier: GPL-2.0

//! The kernel's C headers, which tests hold the ABI against.

pub(super) use rdma_emu_model::{constants, structures};

#[cfg(test)]
pub(super) const PREFIX: &str = "PVRDMA_";

#[cfg(test)]
pub(super) fn headers() -> String {
    use rdma_emu_model::layout::kernel_file;

    let driver = "drivers/infiniband/hw/vmw_pvrdma";
    let verbs = kernel_file(&format!("{driver}/pvrdma_verbs.h"));
    // The function prototypes at the end of this header would need the rest of the kernel.
    let (verb_types, _) = verbs.split_once("\nint pvrdma_").unwrap();
    [
        kernel_file("include/uapi/rdma/vmw_pvrdma-abi.h"),
        format!("{verb_types}\n#endif\n"),
        kernel_file(&format!("{driver}/pvrdma_dev_api.h")),
    ]
    .concat()
}
