// SPDX-License-Identifier: GPL-2.0

//! The numbers by which userspace knows drivers.

c_enum! {
    /// Tells rdma-core which provider serves a device.
    #[non_exhaustive]
    pub enum DriverId {
        /// No provider in rdma-core.
        Unknown = RDMA_DRIVER_UNKNOWN,
        /// `RDMA_DRIVER_MLX5`.
        Mlx5 = RDMA_DRIVER_MLX5,
        /// `RDMA_DRIVER_MLX4`.
        Mlx4 = RDMA_DRIVER_MLX4,
        /// `RDMA_DRIVER_CXGB3`.
        Cxgb3 = RDMA_DRIVER_CXGB3,
        /// `RDMA_DRIVER_CXGB4`.
        Cxgb4 = RDMA_DRIVER_CXGB4,
        /// `RDMA_DRIVER_MTHCA`.
        Mthca = RDMA_DRIVER_MTHCA,
        /// `RDMA_DRIVER_BNXT_RE`.
        BnxtRe = RDMA_DRIVER_BNXT_RE,
        /// `RDMA_DRIVER_OCRDMA`.
        Ocrdma = RDMA_DRIVER_OCRDMA,
        /// `RDMA_DRIVER_NES`.
        Nes = RDMA_DRIVER_NES,
        /// `RDMA_DRIVER_IRDMA`.
        Irdma = RDMA_DRIVER_IRDMA,
        /// `RDMA_DRIVER_VMW_PVRDMA`.
        VmwPvrdma = RDMA_DRIVER_VMW_PVRDMA,
        /// `RDMA_DRIVER_QEDR`.
        Qedr = RDMA_DRIVER_QEDR,
        /// `RDMA_DRIVER_HNS`.
        Hns = RDMA_DRIVER_HNS,
        /// `RDMA_DRIVER_USNIC`.
        Usnic = RDMA_DRIVER_USNIC,
        /// `RDMA_DRIVER_RXE`.
        Rxe = RDMA_DRIVER_RXE,
        /// `RDMA_DRIVER_HFI1`.
        Hfi1 = RDMA_DRIVER_HFI1,
        /// `RDMA_DRIVER_QIB`.
        Qib = RDMA_DRIVER_QIB,
        /// `RDMA_DRIVER_EFA`.
        Efa = RDMA_DRIVER_EFA,
        /// `RDMA_DRIVER_SIW`.
        Siw = RDMA_DRIVER_SIW,
        /// `RDMA_DRIVER_ERDMA`.
        Erdma = RDMA_DRIVER_ERDMA,
        /// `RDMA_DRIVER_MANA`.
        Mana = RDMA_DRIVER_MANA,
        /// `RDMA_DRIVER_IONIC`.
        Ionic = RDMA_DRIVER_IONIC,
    }
}

impl DriverId {
    /// Returns the option of a C driver in this kernel that looks devices up by their net device
    /// and this number. It would take one of ours for its own.
    pub(super) fn rival(self) -> Option<&'static str> {
        let (option, is_enabled) = match self {
            Self::Hns => ("INFINIBAND_HNS_HIP08", cfg!(CONFIG_INFINIBAND_HNS_HIP08)),
            Self::Irdma => ("INFINIBAND_IRDMA", cfg!(CONFIG_INFINIBAND_IRDMA)),
            Self::Rxe => ("RDMA_RXE", cfg!(CONFIG_RDMA_RXE)),
            Self::Siw => ("RDMA_SIW", cfg!(CONFIG_RDMA_SIW)),
            Self::Usnic => ("INFINIBAND_USNIC", cfg!(CONFIG_INFINIBAND_USNIC)),
            _ => return None,
        };
        is_enabled.then_some(option)
    }
}
