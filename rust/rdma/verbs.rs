// SPDX-License-Identifier: GPL-2.0

//! The objects that a driver implements. Each module also has the `enable_` methods for its own.

pub mod ah;
pub(crate) mod caller;
pub mod comp_counter;
pub mod cq;
pub mod event;
pub mod mr;
pub mod mw;
pub mod pd;
pub mod qp;
pub mod qp_counter;
pub mod restrack;
pub mod source_gid;
pub mod srq;
mod unsupported;
pub mod wr;
pub mod xrcd;

use crate::{
    bindings,
    device::{
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable, //
};
use kernel::prelude::*;

impl<T: Provider> Unregistered<T>
where
    T::Pd: pd::Operations<T>,
    T::Mr: mr::Operations<T>,
    T::Cq: cq::Operations<T>,
    T::Qp: qp::Operations<T>,
{
    /// Allocates a device with the objects that its [`Provider`] names.
    pub fn new(_: Sleepable) -> Result<Self> {
        let mut device = Self::allocate()?;
        pd::install::<T>(&mut device.ops);
        mr::install::<T>(&mut device.ops);
        cq::install::<T>(&mut device.ops);
        qp::install::<T>(&mut device.ops);
        Ok(device)
    }

    /// Lets consumers in the kernel use the device. For datagrams they also need
    /// [`Self::enable_kernel_ahs`].
    pub fn enable_kernel_verbs(&mut self)
    where
        T::Mr: mr::KernelOperations<T>,
        T::Cq: cq::KernelOperations<T>,
        T::Qp: wr::SendQueue<T> + wr::ReceiveQueue,
    {
        mr::install_kernel::<T>(&mut self.ops);
        cq::install_kernel::<T>(&mut self.ops);
        wr::install_kernel::<T>(&mut self.ops);
    }

    /// Lets processes ring and arm their queues with a system call, for a device that has no
    /// doorbell to map: see [`qp::Operations::ring_for_user`] and
    /// [`cq::Operations::arm_for_user`].
    pub fn enable_user_doorbells(&mut self) {
        // The callbacks of the kernel verbs serve processes too.
        self.ops.post_send.get_or_insert(wr::ring_for_user::<T>);
        self.ops.req_notify_cq.get_or_insert(cq::arm_for_user::<T>);
        self.commands |= 1 << bindings::IB_USER_VERBS_CMD_POST_SEND;
        self.commands |= 1 << bindings::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
    }

    /// Lets a process that is handed another's device file take up its context.
    pub fn enable_context_import(&mut self) {
        self.ops.query_ucontext = Some(crate::uverbs::context::query);
    }
}
