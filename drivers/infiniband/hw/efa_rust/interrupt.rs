// SPDX-License-Identifier: GPL-2.0

//! Interrupts, and the queues whose entries they announce.

use crate::{
    abi,
    command::Feature,
    counters::Counter,
    features::Features,
    handle::{
        Handle,
        Object, //
    },
    hardware::Hardware,
    ring::Ring, //
};
use kernel::{
    irq::{
        self,
        IrqReturn, //
    },
    prelude::*,
    sync::Arc, //
};
use rdma::{
    support::{
        pci::Vectors,
        scope::Scope, //
    },
    Sleepable, //
};

/// Announces the completions of commands, and notices about the device as a whole.
struct Admin<'bound>(Arc<Hardware<'bound>>);

impl irq::Handler for Admin<'_> {
    fn handle(&self) -> IrqReturn {
        let hardware = &self.0;
        hardware.wake();
        if hardware
            .notices
            .drain()
            .map(|notice| heed(hardware, &notice.aenq_common_desc))
            .count()
            > 0
        {
            hardware.registers().acknowledge(hardware.notices.taken());
        }
        IrqReturn::Handled
    }
}

fn heed(
    hardware: &Hardware<'_>,
    &abi::NoticeHeader {
        group, syndrome, ..
    }: &abi::NoticeHeader,
) {
    match group {
        abi::ADMIN_KEEP_ALIVE => hardware.tally.add(Counter::KeepAlives),
        abi::ADMIN_FATAL_ERROR => {
            hardware.fail(fmt!("it reported the fatal error {syndrome}"));
        }
        _ => hardware
            .health
            .complain(fmt!("notice {syndrome} of group {group}")),
    }
}

/// Serves the first vector, which lets commands complete.
pub(crate) fn serve_admin<'bound>(
    scope: &mut Scope<'bound>,
    vectors: &Vectors<'bound>,
    hardware: &Arc<Hardware<'bound>>,
) -> Result {
    vectors.request(
        scope,
        abi::MGMNT_MSIX_VEC_IDX,
        crate::NAME,
        Admin(hardware.clone()),
    )?;
    hardware.registers().mask_admin_interrupt(false);
    Ok(())
}

/// Asks for each group of notices that the device has.
pub(crate) fn enable_notices(
    hardware: &Hardware<'_>,
    sleepable: Sleepable,
    features: &Features,
) -> Result {
    const GROUPS: u32 = (1 << abi::ADMIN_FATAL_ERROR)
        | (1 << abi::ADMIN_WARNING)
        | (1 << abi::ADMIN_NOTIFICATION)
        | (1 << abi::ADMIN_KEEP_ALIVE);

    let Some(offered) = features.get::<abi::NoticeFeature>(hardware, sleepable)? else {
        return Ok(());
    };
    let wanted = abi::NoticeFeature {
        supported_groups: 0,
        enabled_groups: offered.supported_groups & GROUPS,
    };
    let mut command = abi::SetFeature {
        feature_common: abi::NoticeFeature::ID,
        ..Default::default()
    };
    wanted
        .write_to_prefix(command.u.as_mut_bytes())
        .or(Err(EINVAL))?;
    hardware.execute(sleepable, command)
}

/// Announces which completion queues have the entry that they were armed for.
struct EventQueue<'bound> {
    handle: Handle<'bound, Arc<Ring<'bound, abi::Event>>>,
    number: u16,
    ring: Arc<Ring<'bound, abi::Event>>,
}

impl irq::Handler for EventQueue<'_> {
    fn handle(&self) -> IrqReturn {
        let hardware = &self.handle.hardware;
        for event in self.ring.drain() {
            let (kind, cq) = (
                abi::EventHeader::from(event.common).kind().get(),
                event.u.cqn,
            );
            match (kind, hardware.cqs.get(cq.into())) {
                (abi::ADMIN_EQE_EVENT_TYPE_COMPLETION, Ok(Some(events))) => events.completion(),
                (abi::ADMIN_EQE_EVENT_TYPE_COMPLETION, Ok(None)) => {}
                _ => hardware
                    .health
                    .complain(fmt!("unexpected event {kind} for CQ {cq}")),
            }
        }
        hardware.registers().arm(self.number);
        IrqReturn::Handled
    }
}

/// Gives each further vector an event queue, while the device has those. Returns their numbers.
pub(crate) fn serve_completions<'bound>(
    scope: &mut Scope<'bound>,
    sleepable: Sleepable,
    vectors: &Vectors<'bound>,
    hardware: &Arc<Hardware<'bound>>,
    features: &Features,
) -> Result<KVec<u16>> {
    let mut numbers = KVec::new();
    let Some(depth) = features.event_queue_depth() else {
        return Ok(numbers);
    };
    // The command has one byte for the vector.
    let usable = (abi::COMP_EQS_VEC_BASE..vectors.count()).map_while(|it| u8::try_from(it).ok());
    for vector in usable.take(features.event_queues.max_eq as usize) {
        let ring = Arc::new(Ring::new(hardware.dev(), sleepable, depth)?, GFP_KERNEL)?;
        let command = abi::CreateEq {
            depth,
            msix_vec: vector,
            caps: abi::EventFormat::zeroed()
                .try_with_words(size_of::<abi::Event>() / size_of::<u32>())?
                .into(),
            ba: ring.dma_address().into(),
            event_bitmask: abi::EventKinds::zeroed().with_completions(true).into(),
            reserved: 0,
        };
        let number = hardware.execute(sleepable, command)?.eqn;
        let object = Object::new(abi::ADMIN_DESTROY_EQ, number);
        let handle = Handle::new(hardware, object, ring.clone());
        vectors.request(
            scope,
            vector.into(),
            crate::NAME,
            EventQueue {
                handle,
                number,
                ring,
            },
        )?;
        hardware.registers().arm(number);
        numbers.push(number, GFP_KERNEL)?;
    }
    Ok(numbers)
}
