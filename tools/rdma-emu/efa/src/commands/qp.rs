// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use rdma_emu_model::{Refusal, ensure};
use rdma_emu_sanitizer::{Kind, NewQp, Owner};
use rdma_emu_srd::{Attributes, Service};
use rdma_emu_transport::State;

use super::{Commands, Outcome, done, reply};
use crate::abi;
use crate::doorbell::Doorbell;
use crate::limits::{MAX_RQ_DEPTH, MAX_SQ_DEPTH, MIN_SQ_DEPTH};
use crate::objects::Qp;
use crate::ring::Ring;
use crate::send_memory::part_of;
use crate::wqe::WorkQueue;

/// The port has one lane, which all service levels share.
const SERVICE_LEVELS: u8 = 16;

/// No failure stops a send queue, so there is no state for that.
const STATES: [(u32, State); 6] = [
    (abi::ADMIN_QP_STATE_RESET, State::Reset),
    (abi::ADMIN_QP_STATE_INIT, State::Init),
    (abi::ADMIN_QP_STATE_RTR, State::ReadyToReceive),
    (abi::ADMIN_QP_STATE_RTS, State::ReadyToSend),
    (abi::ADMIN_QP_STATE_SQD, State::SendDrain),
    (abi::ADMIN_QP_STATE_ERR, State::Error),
];

fn decode_state(number: u32) -> Result<State, Refusal> {
    let found = STATES.iter().find(|(other, _)| *other == number);
    Ok(found
        .ok_or(Refusal::Invalid("there is no such QP state"))?
        .1)
}

fn encode_state(state: State) -> u32 {
    let found = STATES.iter().find(|(_, other)| *other == state);
    found.map_or(abi::ADMIN_QP_STATE_ERR, |&(number, _)| number)
}

/// Describes a ring of `bytes` bytes whose entries are `T`s.
fn ring_of<T>(base: u64, bytes: u32, limit: u32) -> Result<Ring, Refusal> {
    let entry_size = size_of::<T>() as u32;
    ensure(bytes % entry_size == 0, "a ring holds part of an entry")?;
    Ring::new(base, bytes / entry_size, limit, size_of::<T>())
}

impl Commands<'_> {
    pub(super) fn create_qp(&mut self, command: abi::CreateQp) -> Outcome {
        let service = match (command.qp_type, command.flags) {
            (abi::ADMIN_QP_TYPE_UD, 0) => Service::Ud,
            (abi::ADMIN_QP_TYPE_SRD, 0) => Service::Srd,
            _ => return Err(Refusal::Unsupported("that kind of QP")),
        };
        ensure(
            command.sl < SERVICE_LEVELS,
            "there is no such service level",
        )?;
        let (uar, pd) = (command.uar.into(), command.pd.into());
        self.objects.pds.get(pd)?;
        for cq in [command.send_cq_idx, command.recv_cq_idx] {
            ensure(
                self.objects.cqs.get(cq)?.uar == uar,
                "the CQ is another context's",
            )?;
        }

        let size = command.qp_alloc_size;
        let send_ring =
            |base| ring_of::<abi::SendWqe>(base, size.send_queue_ring_size, MAX_SQ_DEPTH);
        let depth = send_ring(0)?.depth;
        ensure(
            depth >= MIN_SQ_DEPTH.into(),
            "the send queue is too shallow",
        )?;
        let descriptors = size.recv_queue_ring_size / size_of::<abi::ReceiveDescriptor>() as u32;
        ensure(
            size.send_queue_depth <= depth && size.recv_queue_depth <= descriptors,
            "a queue is deeper than its ring",
        )?;
        let receive = (size.recv_queue_ring_size > 0).then(|| {
            let base = command.rq_base_addr.into();
            ring_of::<abi::ReceiveDescriptor>(base, size.recv_queue_ring_size, MAX_RQ_DEPTH)
        });
        let receive = receive.transpose()?.map(WorkQueue::new);

        let send_queues = &mut self.objects.uars.get(uar)?.send_queues;
        let send_offset = send_queues.allocate(part_of(uar), size.send_queue_ring_size.into())?;
        let inserted = send_ring(send_offset).and_then(|ring| {
            self.objects.qps.insert(Qp {
                uar,
                pd,
                send: WorkQueue::new(ring),
                send_offset,
                receive,
                send_cq: command.send_cq_idx,
                receive_cq: command.recv_cq_idx,
            })
        });
        let handle = inserted.inspect_err(|_| send_queues.free(send_offset))?;
        self.objects.pds.get(pd)?.users += 1;
        for cq in [command.send_cq_idx, command.recv_cq_idx] {
            self.objects.cqs.get(cq)?.users += 1;
        }
        self.srd.create_qp(handle as u16, service, pd, depth);
        let new = NewQp {
            owner: Owner::Context(uar),
            kind: Kind::Efa,
            pd,
            sends: Some((command.send_cq_idx, None)),
            receives: Some((command.recv_cq_idx, None)),
            has_headers: service == Service::Ud,
        };
        self.objects.sanitize(|it| it.create_qp(handle, &new));
        let cqs = &mut self.objects.cqs;
        reply(abi::CreatedQp {
            qp_handle: handle ^ self.options.profile.qp_handle_mark,
            send_sub_cq_idx: cqs.get(command.send_cq_idx)?.sub_cq_of(handle as u16) as u16,
            recv_sub_cq_idx: cqs.get(command.recv_cq_idx)?.sub_cq_of(handle as u16) as u16,
            qp_num: handle as u16,
            sq_db_offset: Doorbell::Send(handle).offset(uar),
            rq_db_offset: Doorbell::Receive(handle).offset(uar),
            llq_descriptors_offset: send_offset as u32,
            ..Default::default()
        })
    }

    fn qp_number(&self, handle: u32) -> Result<u16, Refusal> {
        u16::try_from(handle ^ self.options.profile.qp_handle_mark)
            .or(Err(Refusal::Unknown("QP", handle)))
    }

    fn attributes(&self, qpn: u16) -> Result<(Attributes, bool), Refusal> {
        let found = self.srd.query_qp(qpn);
        found.ok_or(Refusal::Unknown("QP", qpn.into()))
    }

    /// A QP changes its state only when told to, so the driver's idea of it is not needed.
    pub(super) fn modify_qp(&mut self, command: abi::ModifyQp) -> Outcome {
        const KNOWN: u32 = abi::ADMIN_MODIFY_QP_CMD_QP_STATE_MASK
            | abi::ADMIN_MODIFY_QP_CMD_CUR_QP_STATE_MASK
            | abi::ADMIN_MODIFY_QP_CMD_QKEY_MASK
            | abi::ADMIN_MODIFY_QP_CMD_SQ_PSN_MASK
            | abi::ADMIN_MODIFY_QP_CMD_SQ_DRAINED_ASYNC_NOTIFY_MASK
            | abi::ADMIN_MODIFY_QP_CMD_RNR_RETRY_MASK;
        let sets = |mask| command.modify_mask & mask != 0;
        ensure(!sets(!KNOWN), "there is no such QP attribute")?;
        if sets(abi::ADMIN_MODIFY_QP_CMD_SQ_DRAINED_ASYNC_NOTIFY_MASK)
            && command.sq_drained_async_notify != 0
        {
            return Err(Refusal::Unsupported("an event for a drained send queue"));
        }
        let qpn = self.qp_number(command.qp_handle)?;
        let (mut attributes, _) = self.attributes(qpn)?;
        if sets(abi::ADMIN_MODIFY_QP_CMD_QP_STATE_MASK) {
            attributes.state = decode_state(command.qp_state)?;
        }
        if sets(abi::ADMIN_MODIFY_QP_CMD_QKEY_MASK) {
            attributes.qkey = command.qkey;
        }
        if sets(abi::ADMIN_MODIFY_QP_CMD_SQ_PSN_MASK) {
            attributes.send_psn = command.sq_psn;
        }
        if sets(abi::ADMIN_MODIFY_QP_CMD_RNR_RETRY_MASK) {
            attributes.rnr_retry = command.rnr_retry;
        }
        self.srd.modify_qp(qpn, attributes)?;
        let state = rdma_emu_transport::Attributes {
            state: attributes.state,
            ..Default::default()
        };
        self.objects.sanitize(|it| it.modify_qp(qpn.into(), state));
        if attributes.state == State::Reset {
            let qp = self.objects.qps.get(qpn.into())?;
            qp.send.reset();
            qp.receive.iter_mut().for_each(WorkQueue::reset);
        }
        done()
    }

    pub(super) fn query_qp(&mut self, command: abi::QueryQp) -> Outcome {
        let (attributes, draining) = self.attributes(self.qp_number(command.qp_handle)?)?;
        reply(abi::QueriedQp {
            qp_state: encode_state(attributes.state),
            qkey: attributes.qkey,
            sq_psn: attributes.send_psn,
            sq_draining: draining.into(),
            rnr_retry: attributes.rnr_retry,
            reserved2: 0,
        })
    }

    pub(super) fn destroy_qp(&mut self, command: abi::DestroyQp) -> Outcome {
        let qpn = self.qp_number(command.qp_handle)?;
        let qp = self.objects.qps.remove(qpn.into(), |_| 0)?;
        self.srd.destroy_qp(qpn);
        self.objects.sanitize(|it| it.destroy_qp(qpn.into()));
        self.objects
            .uars
            .get(qp.uar)?
            .send_queues
            .free(qp.send_offset);
        self.objects.pds.get(qp.pd)?.users -= 1;
        for cq in [qp.send_cq, qp.receive_cq] {
            self.objects.cqs.get(cq)?.users -= 1;
        }
        done()
    }
}
