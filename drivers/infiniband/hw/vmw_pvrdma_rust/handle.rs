// SPDX-License-Identifier: GPL-2.0

//! The objects that exist in the device: how many, under which handles, and who hears of them.

use crate::{
    abi,
    command::Command,
    hardware::Hardware, //
};
use kernel::{
    id_pool::IdPool,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    }, //
};
use rdma::{
    device::Attributes,
    event::{
        CqEvents,
        Listeners,
        QpEvents,
        SrqEvents, //
    },
    Sleepable, //
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Context,
    Pd,
    Mr,
    Cq,
    Srq,
    Qp,
}

impl Kind {
    fn destroy_opcode(self) -> u32 {
        match self {
            Self::Context => abi::CMD_DESTROY_UC,
            Self::Pd => abi::CMD_DESTROY_PD,
            Self::Mr => abi::CMD_DESTROY_MR,
            Self::Cq => abi::CMD_DESTROY_CQ,
            Self::Srq => abi::CMD_DESTROY_SRQ,
            Self::Qp => abi::CMD_DESTROY_QP,
        }
    }

    /// Returns the largest handle that fits everywhere that it has to go.
    fn max_handle(self) -> u32 {
        match self {
            Self::Context | Self::Mr => u32::MAX,
            Self::Pd | Self::Cq | Self::Srq => abi::UAR_HANDLE_MASK,
            Self::Qp => abi::CQE_QP_MASK,
        }
    }
}

/// Counts objects of one kind against the device's limit, without sleeping.
pub(crate) struct Quota {
    left: Atomic<u32>,
}

impl Quota {
    pub(crate) fn new(limit: u32) -> Self {
        Self {
            left: Atomic::new(limit),
        }
    }

    pub(crate) fn take(&self) -> Result {
        let mut left = self.left.load(Relaxed);
        while let Err(now) = self
            .left
            .cmpxchg(left, left.checked_sub(1).ok_or(ENOMEM)?, Relaxed)
        {
            left = now;
        }
        Ok(())
    }

    pub(crate) fn give_back(&self) {
        self.left.add(1, Relaxed);
    }
}

/// Where the events of an object go.
pub(crate) enum Listener {
    Cq(CqEvents),
    Srq(SrqEvents),
    Qp(QpEvents),
}

#[pin_data]
pub(crate) struct Registry {
    /// In the order of [`Kind`].
    quotas: [Quota; 6],
    /// Address handles exist only in the driver, but the device limits them too.
    pub(crate) ahs: Quota,
    #[pin]
    pub(crate) cqs: Listeners<CqEvents>,
    #[pin]
    pub(crate) srqs: Listeners<SrqEvents>,
    #[pin]
    pub(crate) qps: Listeners<QpEvents>,
    #[pin]
    doorbell_pages: Mutex<IdPool>,
    doorbell_page_count: usize,
}

impl Registry {
    pub(crate) fn new(limits: &Attributes, doorbell_pages: usize) -> impl PinInit<Self, Error> {
        let Attributes {
            max_pd,
            max_mr,
            max_cq,
            max_srq,
            max_qp,
            max_ah,
            ..
        } = *limits;
        try_pin_init!(Self {
            // Contexts are limited by their doorbell pages.
            quotas: [u32::MAX, max_pd, max_mr, max_cq, max_srq, max_qp].map(Quota::new),
            ahs: Quota::new(max_ah),
            cqs <- Listeners::new(),
            srqs <- Listeners::new(),
            qps <- Listeners::new(),
            doorbell_page_count: doorbell_pages,
            doorbell_pages <- new_mutex!(
                IdPool::with_capacity(*doorbell_page_count, GFP_KERNEL)?,
                "vmw_pvrdma_rust::doorbell_pages"
            ),
        })
    }
}

/// A doorbell page that belongs to one user context.
pub(crate) struct DoorbellPage<'bound> {
    hardware: Arc<Hardware<'bound>>,
    pub(crate) index: usize,
    /// The device has kept the context, so no other can have the page.
    retired: bool,
}

impl<'bound> DoorbellPage<'bound> {
    pub(crate) fn new(hardware: &Arc<Hardware<'bound>>) -> Result<Self> {
        let registry = &hardware.registry;
        let mut pages = registry.doorbell_pages.lock();
        // The first page is the kernel's, and the pool can be larger than was asked for.
        let page = pages
            .find_unused_id(1)
            .filter(|it| it.as_usize() < registry.doorbell_page_count);
        Ok(Self {
            index: page.ok_or(ENOMEM)?.acquire(),
            hardware: hardware.clone(),
            retired: false,
        })
    }
}

impl Drop for DoorbellPage<'_> {
    fn drop(&mut self) {
        if !self.retired {
            let pages = &self.hardware.registry.doorbell_pages;
            pages.lock().release_id(self.index);
        }
    }
}

/// An object in the device. Dropping this destroys it, so it goes before the memory that it uses.
pub(crate) struct Handle<'bound> {
    pub(crate) hardware: Arc<Hardware<'bound>>,
    pub(crate) id: u32,
    kind: Kind,
    listening: bool,
    /// Only a context has one.
    pub(crate) doorbells: Option<DoorbellPage<'bound>>,
}

impl<'bound> Handle<'bound> {
    /// Runs `command`, in whose response `id` finds the new object's handle.
    pub(crate) fn create<C: Command>(
        hardware: &Arc<Hardware<'bound>>,
        sleepable: Sleepable,
        kind: Kind,
        command: C,
        id: impl FnOnce(&C::Response) -> u32,
    ) -> Result<(Self, C::Response)> {
        let quota = &hardware.registry.quotas[kind as usize];
        quota.take()?;
        let response = hardware
            .execute(sleepable, command)
            .inspect_err(|_| quota.give_back())?;

        let handle = Self {
            hardware: hardware.clone(),
            id: id(&response),
            kind,
            listening: false,
            doorbells: None,
        };
        if handle.id > kind.max_handle() {
            // No command could name the object.
            return Err(hardware.fail(fmt!("{kind:?} handle {:#x} is out of range", handle.id)));
        }
        Ok((handle, response))
    }

    /// Has the object's events go to `listener`.
    pub(crate) fn listen(&mut self, listener: Listener) -> Result {
        let (kind, id, registry) = (self.kind, self.id, &self.hardware.registry);
        let inserted = match listener {
            Listener::Cq(events) => registry.cqs.insert(id, events),
            Listener::Srq(events) => registry.srqs.insert(id, events),
            Listener::Qp(events) => registry.qps.insert(id, events),
        };
        self.listening = inserted.is_ok();
        if inserted == Err(EEXIST) {
            // Destroying either object would now pull the other from under its user.
            return Err(self
                .hardware
                .fail(fmt!("{kind:?} handle {id} was given out twice")));
        }
        inserted
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        let registry = &self.hardware.registry;
        // This comes first, as the device can give the handle to someone else once it is destroyed.
        match self.kind {
            Kind::Cq if self.listening => registry.cqs.remove(self.id),
            Kind::Srq if self.listening => registry.srqs.remove(self.id),
            Kind::Qp if self.listening => registry.qps.remove(self.id),
            _ => {}
        }
        let has_memory = !matches!(self.kind, Kind::Context | Kind::Pd);
        let command = (self.kind.destroy_opcode(), self.id);
        let destroyed = self
            .hardware
            .destroy(Sleepable::claim(), command, has_memory);
        // What a live device refuses to destroy stays taken until its reset.
        if destroyed.is_ok() || self.hardware.health.is_dead() {
            registry.quotas[self.kind as usize].give_back();
        } else if let Some(page) = &mut self.doorbells {
            page.retired = true;
        }
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_quota)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_returns_when_given_back() {
        let quota = Quota::new(2);
        assert_eq!(
            [quota.take(), quota.take(), quota.take()],
            [Ok(()), Ok(()), Err(ENOMEM)]
        );
        quota.give_back();
        assert_eq!([quota.take(), quota.take()], [Ok(()), Err(ENOMEM)]);
        assert_eq!(Quota::new(0).take(), Err(ENOMEM));
    }
}
