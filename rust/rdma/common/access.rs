// SPDX-License-Identifier: GPL-2.0

//! Rights to memory.

c_flags! {
    /// What may be done to a region, or through a queue pair. Optional hints are left out.
    pub struct AccessFlags;

    /// One kind of access. Local reads are always allowed.
    pub enum Access {
        /// The device may write for the local side.
        LocalWrite = IB_ACCESS_LOCAL_WRITE,
        /// A peer may write.
        RemoteWrite = IB_ACCESS_REMOTE_WRITE,
        /// A peer may read.
        RemoteRead = IB_ACCESS_REMOTE_READ,
        /// A peer may use atomic operations.
        RemoteAtomic = IB_ACCESS_REMOTE_ATOMIC,
        /// Memory windows may be bound.
        BindWindow = IB_ACCESS_MW_BIND,
        /// Addresses are offsets into the region.
        ZeroBased = IB_ZERO_BASED,
        /// A peer may ask that its writes be visible to all.
        FlushGlobal = IB_ACCESS_FLUSH_GLOBAL,
        /// A peer may ask that they be persistent.
        FlushPersistent = IB_ACCESS_FLUSH_PERSISTENT,
    }
}
