// SPDX-License-Identifier: GPL-2.0

//! Queue pairs. The send queue is in the device, and the receive queue in the kernel's memory.

use crate::{
    abi::{
        self,
        flag_if, //
    },
    context::Context,
    counters::Counter,
    features::Features,
    handle::{
        Handle,
        Object, //
    },
    pd::Pd,
    provider::{
        Caller,
        Efa, //
    },
    qp_attr,
    window::Place, //
};
use core::mem::offset_of;
use kernel::prelude::*;
use rdma::{
    mmap::{
        Entry,
        Mapping, //
    },
    qp::{
        self,
        Attributes,
        Capacity,
        Change,
        State,
        Type, //
    },
    support::dma::{
        UserBuffer,
        UserPages, //
    },
    Sleepable,
    Udata, //
};

/// The size of an element of a receive request.
const DESCRIPTOR_SIZE: u64 = 16;

/// Checks what a provider wants, and returns the device's number for its type.
fn check(
    features: &Features,
    kind: Type,
    capacity: Capacity,
    wanted: &abi::QpRequest,
) -> Result<u8> {
    let unsolicited = features.caps().unsolicited_writes();
    let flags = flag_if(unsolicited, abi::CREATE_QP_WITH_UNSOLICITED_WRITE_RECV);
    let qp_type = match (kind, wanted.driver_qp_type) {
        _ if wanted.comp_mask != 0 || wanted.flags & !flags != 0 => return Err(EOPNOTSUPP),
        (Type::Ud, _) => abi::ADMIN_QP_TYPE_UD,
        (Type::Driver, abi::QP_DRIVER_TYPE_SRD) => abi::ADMIN_QP_TYPE_SRD,
        _ => return Err(EOPNOTSUPP),
    };

    let most = &features.queues;
    let descriptors = u64::from(most.max_rq_depth) * u64::from(most.max_wr_recv_sges);
    let fits = capacity.max_send_wr <= most.max_sq_depth
        && capacity.max_recv_wr <= most.max_rq_depth
        && capacity.max_send_sge <= most.max_wr_send_sges.into()
        && capacity.max_recv_sge <= most.max_wr_recv_sges.into()
        && capacity.max_inline_data <= features.max_inline_data.into()
        && wanted.sq_ring_size <= most.max_llq_size
        && u64::from(wanted.rq_ring_size) <= descriptors.next_power_of_two() * DESCRIPTOR_SIZE;
    (fits && wanted.reserved_98 == [0; 5])
        .then_some(qp_type)
        .ok_or(EINVAL)
}

/// What a process maps of a queue pair.
struct Offers {
    send_doorbell: Place,
    send_queue: Place,
    /// The doorbell and the ring, unless the queue pair only sends.
    receive: Option<(Place, Entry)>,
}

impl Offers {
    fn describe(&self, response: &mut abi::QpResponse) {
        response.sq_db_mmap_key = self.send_doorbell.entry.offset();
        response.sq_db_offset = self.send_doorbell.offset;
        response.llq_desc_mmap_key = self.send_queue.entry.offset();
        response.llq_desc_offset = self.send_queue.offset;
        if let Some((doorbell, ring)) = &self.receive {
            response.rq_db_mmap_key = doorbell.entry.offset();
            response.rq_db_offset = doorbell.offset;
            response.rq_mmap_key = ring.offset();
        }
    }
}

pub(crate) struct Qp<'bound> {
    /// With the receive queue, if there is one.
    handle: Handle<'bound, Option<UserBuffer<'bound>>>,
    number: u16,
    capacity: Capacity,
    _offers: Offers,
    pd: Pd<'bound>,
}

impl<'bound> Qp<'bound> {
    fn new(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        context: &Context<'bound>,
        request: &qp::Request<'_, Efa<'bound>>,
    ) -> Result<Self> {
        let (hardware, windows, sleepable) =
            (&provider.hardware, &provider.windows, udata.sleepable());
        let (pd, send_cq, recv_cq) = request.parents()?;
        let wanted: abi::QpRequest = udata.request(offset_of!(abi::QpRequest, flags))?;
        let qp_type = check(&provider.features, request.kind, request.capacity, &wanted)?;
        let receive_queue = (wanted.rq_ring_size > 0)
            .then(|| UserBuffer::new(hardware.dev(), sleepable, wanted.rq_ring_size as usize))
            .transpose()?;

        let unsolicited = wanted.flags & abi::CREATE_QP_WITH_UNSOLICITED_WRITE_RECV != 0;
        let command = abi::CreateQp {
            pd: pd.0.number,
            qp_type,
            flags: abi::QpFlags::zeroed()
                .with_unsolicited_writes(unsolicited)
                .into(),
            rq_base_addr: receive_queue
                .as_ref()
                .map_or(0, UserBuffer::dma_address)
                .into(),
            send_cq_idx: send_cq.index(),
            recv_cq_idx: recv_cq.index(),
            qp_alloc_size: abi::QpSizes {
                send_queue_ring_size: wanted.sq_ring_size,
                send_queue_depth: request.capacity.max_send_wr,
                recv_queue_ring_size: wanted.rq_ring_size,
                recv_queue_depth: request.capacity.max_recv_wr,
            },
            uar: context.uar,
            sl: wanted.sl,
            ..Default::default()
        };
        let created = hardware.execute(sleepable, command)?;
        let ring = receive_queue.as_ref().map(|it| (it.pages(), it.size()));
        let object = Object::new(abi::ADMIN_DESTROY_QP, created.qp_handle).within(command.pd);
        let handle = Handle::new(hardware, object, receive_queue);

        // The provider indexes its arrays by these.
        let sub_cq = created.send_sub_cq_idx.max(created.recv_sub_cq_idx);
        if sub_cq >= provider.features.queues.sub_cqs_per_cq {
            return Err(
                hardware.reject(fmt!("a QP was given sub-CQ {sub_cq}, which does not exist"))
            );
        }
        let receive = |(pages, size): (UserPages, usize)| -> Result<_> {
            let doorbell = windows.doorbell(context, sleepable, created.rq_db_offset)?;
            Ok((
                doorbell,
                context
                    .mappings
                    .offer(sleepable, Mapping::Memory(pages), size)?,
            ))
        };
        let offers = Offers {
            send_doorbell: windows.doorbell(context, sleepable, created.sq_db_offset)?,
            send_queue: windows.send_queue(
                context,
                sleepable,
                created.llq_descriptors_offset,
                wanted.sq_ring_size,
            )?,
            receive: ring.clone().map(receive).transpose()?,
        };

        let mut response = abi::QpResponse {
            rq_mmap_size: ring.map_or(0, |(_, size)| size as u64),
            send_sub_cq_idx: created.send_sub_cq_idx,
            recv_sub_cq_idx: created.recv_sub_cq_idx,
            ..Default::default()
        };
        offers.describe(&mut response);
        udata.respond(&response)?;

        // This comes last, as only the destructor undoes it.
        let mut qps = pd.0.qps.lock();
        qps.add(object.id, request.kind, request.events.clone())
            .map_err(|error| match error {
                EEXIST => hardware.fail(fmt!("QP {} was given out twice", object.id)),
                _ => error,
            })?;
        Ok(Self {
            handle,
            number: created.qp_num,
            capacity: request.capacity,
            _offers: offers,
            pd: pd.clone(),
        })
    }
}

impl Drop for Qp<'_> {
    fn drop(&mut self) {
        let (sleepable, mut qps) = (Sleepable::claim(), self.pd.0.qps.lock());
        let member = qps.remove(self.handle.object.id);
        self.handle.end(sleepable, |hardware| {
            // Unlike an error, a reset makes no completions for a queue pair that seems gone.
            if let Some(mut member) = member {
                member.stop(hardware, sleepable, State::Reset);
            }
        });
    }
}

impl<'bound> qp::Operations<Efa<'bound>> for Qp<'bound> {
    fn create(
        provider: &Efa<'bound>,
        caller: Caller<'_, 'bound>,
        request: qp::Request<'_, Efa<'bound>>,
    ) -> impl PinInit<Self, Error> {
        provider.for_process(caller, Counter::QpErrors, |udata, context| {
            Self::new(provider, udata, context, &request)
        })
    }

    fn number(&self) -> u32 {
        self.number.into()
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn modify(&self, caller: Caller<'_, 'bound>, change: &Change) -> Result {
        if let Caller::User(udata, _) = caller {
            udata.exchange_nothing()?;
        }
        let (hardware, id) = (&self.handle.hardware, self.handle.object.id);
        let mut qps = self.pd.0.qps.lock();
        qps.modify(hardware, caller.sleepable(), id, change.attributes())
    }

    fn query(&self, sleepable: Sleepable) -> Result<Attributes> {
        let (hardware, id) = (&self.handle.hardware, self.handle.object.id);
        let queried = hardware.execute(sleepable, abi::QueryQp { qp_handle: id })?;
        qp_attr::decode(&queried)
            .ok_or_else(|| hardware.reject(fmt!("QP {id} is in an impossible state")))
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_qp)]
mod tests {
    use super::*;

    fn checked(kind: Type, change: impl FnOnce(&mut Capacity, &mut abi::QpRequest)) -> Result<u8> {
        let mut features = Features::default();
        (
            features.queues.max_rq_depth,
            features.queues.max_wr_recv_sges,
        ) = (4, 3);
        let (mut capacity, mut wanted) = Default::default();
        change(&mut capacity, &mut wanted);
        check(&features, kind, capacity, &wanted)
    }

    #[test]
    fn there_are_two_types() {
        let plain = |kind| checked(kind, |_, _| {});
        assert_eq!(
            [Type::Ud, Type::Driver, Type::Rc].map(plain),
            [Ok(1), Ok(2), Err(EOPNOTSUPP)]
        );
        assert_eq!(
            checked(Type::Driver, |_, it| it.driver_qp_type = 1),
            Err(EOPNOTSUPP)
        );
        assert_eq!(checked(Type::Driver, |_, it| it.flags = 1), Err(EOPNOTSUPP));
    }

    #[test]
    fn a_process_gets_no_more_memory_than_the_deepest_queue_takes() {
        let ring = |size| checked(Type::Ud, |_, it| it.rq_ring_size = size);
        assert_eq!([256, 257].map(ring), [Ok(1), Err(EINVAL)]);
        assert_eq!(checked(Type::Ud, |it, _| it.max_recv_wr = 5), Err(EINVAL));
        assert_eq!(checked(Type::Ud, |_, it| it.sq_ring_size = 1), Err(EINVAL));
    }
}
