// SPDX-License-Identifier: GPL-2.0

//! Multicast groups.

use super::{
    Object,
    Operations, //
};
use crate::{
    bindings,
    common::{
        address::Gid,
        object::status, //
    },
    device::{
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable, //
};
use kernel::prelude::*;

/// A queue pair that can join multicast groups. The core asks only a [`Ud`](super::Type::Ud) one.
///
/// A group is named by its GID, and on InfiniBand by its LID too.
pub trait Multicast<T: Provider>: Operations<T> {
    /// Has the queue pair receive what is sent to a group.
    fn attach(&self, sleepable: Sleepable, group: Gid, lid: u16) -> Result;

    /// Ends that. It cannot fail, as the core would then never destroy the queue pair.
    fn detach(&self, sleepable: Sleepable, group: Gid, lid: u16);
}

impl<T: Provider<Qp: Multicast<T>>> Unregistered<T> {
    /// Lets queue pairs join multicast groups.
    pub fn enable_multicast(&mut self) {
        self.ops.attach_mcast = Some(attach::<T>);
        self.ops.detach_mcast = Some(detach::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `attach_mcast` of a device of `T`.
unsafe extern "C" fn attach<T: Provider<Qp: Multicast<T>>>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: Both live for the call. The queue pair is no handle to an XRC target, as it is for
    // datagrams.
    let (qp, group) = unsafe { (Object::<T>::from_raw(qp), group.read_unaligned()) };
    status(|| {
        qp.data
            .attach(Sleepable::claim(), Gid::from_raw(group), lid)
    })
}

/// # Safety
///
/// Only the core may call this, as `detach_mcast` of a device of `T`.
unsafe extern "C" fn detach<T: Provider<Qp: Multicast<T>>>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: As in `attach`.
    let (qp, group) = unsafe { (Object::<T>::from_raw(qp), group.read_unaligned()) };
    qp.data
        .detach(Sleepable::claim(), Gid::from_raw(group), lid);
    0
}
