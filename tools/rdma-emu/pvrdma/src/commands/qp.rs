// SPDX-License-Identifier: GPL-2.0

//! Commands for queue pairs.

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::Access;
use rdma_emu_transport::wire::{Mac, Psn, Service};
use rdma_emu_transport::{Attributes, GSI_QPN, ModifyError, Mtu, Path, State};

use super::port::check_port;
use super::{Commands, Outcome, Response};
use crate::abi::{QUIET_RECEIVE_OFFSET, QUIET_SEND_OFFSET};
use crate::faults::{RECEIVE, SEND};
use crate::objects::{KERNEL_CONTEXT, Qp, Receives};
use crate::refusal::{Refusal, ensure, errno};
use crate::ring::{Indices, PageDirectory, WorkRing};
use crate::{Features, Profile, abi};

/// The states that a driver may ask for.
const STATES: [State; 6] = [
    State::Reset,
    State::Init,
    State::ReadyToReceive,
    State::ReadyToSend,
    State::SendDrain,
    State::Error,
];

impl Qp {
    fn capacity(&self) -> abi::QpCap {
        let (max_recv_wr, max_recv_sge) = match &self.receives {
            Receives::Own(ring) => (ring.depth(), ring.max_sge()),
            Receives::Shared(_) => (0, 0),
        };
        abi::QpCap {
            max_send_wr: self.send.depth(),
            max_recv_wr,
            max_send_sge: self.send.max_sge(),
            max_recv_sge,
            ..Default::default()
        }
    }
}

/// Opens a QP's rings: the header page, `send_chunks` pages of sends, and then the receives.
fn open_rings(
    directory: &PageDirectory<'_>,
    command: &abi::CreateQp,
    faults: &Faults,
) -> Result<(WorkRing, Receives), Refusal> {
    let send_end = 1 + u32::from(command.send_chunks);
    ensure(
        send_end <= directory.len,
        "the send queue has more pages than the QP",
    )?;
    let send_pages = PageDirectory {
        len: send_end,
        ..*directory
    };
    let send = WorkRing::new::<abi::SendWqe>(
        &send_pages,
        Indices::Tx,
        1,
        command.max_send_wr,
        command.max_send_sge,
    )?
    .exposed(faults, SEND);
    let receives = match command.is_srq {
        0 => Receives::Own(
            WorkRing::new::<abi::ReceiveWqe>(
                directory,
                Indices::Rx,
                send_end.into(),
                command.max_recv_wr,
                command.max_recv_sge,
            )?
            .exposed(faults, RECEIVE),
        ),
        _ => Receives::Shared(command.srq_handle),
    };
    Ok((send, receives))
}

/// Returns `old` with the changes that `mask` selects from `new`.
fn apply(old: Attributes, mask: u32, new: &abi::QpAttr) -> Result<Attributes, Refusal> {
    fn pick<T>(selected: bool, new: T, old: T) -> T {
        if selected { new } else { old }
    }
    let has = |bit| mask & bit != 0;

    let migrates = has(abi::QP_PATH_MIG_STATE) && new.path_mig_state != abi::MIG_MIGRATED;
    ensure(
        !has(abi::QP_ALT_PATH) && !migrates,
        "RoCE has no alternate paths",
    )?;
    ensure(!has(abi::QP_CAP), "a QP cannot be resized")?;
    check_port(pick(has(abi::QP_PORT), new.port_num, 1))?;

    let state = STATES
        .into_iter()
        .find(|&state| state as u32 == new.qp_state);
    let mtu = Mtu::ALL.into_iter().find(|&mtu| mtu as u32 == new.path_mtu);
    let abi::AhAttr { grh, dmac, sl, .. } = new.ah_attr;
    let path = Path {
        dmac: Mac(dmac),
        dgid: grh.dgid.into(),
        sgid_index: grh.sgid_index,
        service_level: sl,
        traffic_class: grh.traffic_class,
        flow_label: grh.flow_label,
        hop_limit: grh.hop_limit,
    };
    Ok(Attributes {
        state: pick(has(abi::QP_STATE), state, Some(old.state))
            .ok_or(ModifyError::OutOfRange("the state"))?,
        notify_drained: pick(
            has(abi::QP_EN_SQD_ASYNC_NOTIFY),
            new.en_sqd_async_notify != 0,
            old.notify_drained,
        ),
        access: pick(
            has(abi::QP_ACCESS_FLAGS),
            Access::from_bits_truncate(new.qp_access_flags),
            old.access,
        ),
        pkey_index: pick(has(abi::QP_PKEY_INDEX), new.pkey_index, old.pkey_index),
        qkey: pick(has(abi::QP_QKEY), new.qkey, old.qkey),
        path: pick(has(abi::QP_AV), Some(path), old.path),
        mtu: pick(has(abi::QP_PATH_MTU), mtu, Some(old.mtu))
            .ok_or(ModifyError::OutOfRange("the path MTU"))?,
        dest_qp: pick(has(abi::QP_DEST_QPN), new.dest_qp_num, old.dest_qp),
        receive_psn: pick(has(abi::QP_RQ_PSN), Psn::new(new.rq_psn), old.receive_psn),
        send_psn: pick(has(abi::QP_SQ_PSN), Psn::new(new.sq_psn), old.send_psn),
        timeout: pick(has(abi::QP_TIMEOUT), new.timeout, old.timeout),
        retry_count: pick(has(abi::QP_RETRY_CNT), new.retry_cnt, old.retry_count),
        rnr_retry: pick(has(abi::QP_RNR_RETRY), new.rnr_retry, old.rnr_retry),
        min_rnr_timer: pick(
            has(abi::QP_MIN_RNR_TIMER),
            new.min_rnr_timer,
            old.min_rnr_timer,
        ),
        max_reads: pick(
            has(abi::QP_MAX_QP_RD_ATOMIC),
            new.max_rd_atomic,
            old.max_reads,
        ),
        max_peer_reads: pick(
            has(abi::QP_MAX_DEST_RD_ATOMIC),
            new.max_dest_rd_atomic,
            old.max_peer_reads,
        ),
    })
}

impl Commands<'_> {
    /// Adds `change` to the count of users of all that a QP depends on.
    fn count_users(&mut self, qpn: u32, change: i32) -> Result<(), Refusal> {
        let qp = self.objects.qps.get(qpn)?;
        let adjust = |users: &mut u32| *users = users.wrapping_add_signed(change);
        adjust(&mut self.objects.pds.get(qp.pd)?.users);
        adjust(&mut self.objects.cqs.get(qp.send_cq)?.users);
        adjust(&mut self.objects.cqs.get(qp.receive_cq)?.users);
        if let Receives::Shared(srq) = qp.receives {
            adjust(&mut self.objects.srqs.get(srq)?.users);
        }
        Ok(())
    }

    pub(super) fn create_qp(&mut self, command: abi::CreateQp) -> Outcome {
        let (pd, has_srq) = (command.pd_handle, command.is_srq != 0);
        let context = self.objects.pds.get(pd)?.context;
        self.objects.cqs.get(command.send_cq_handle)?;
        self.objects.cqs.get(command.recv_cq_handle)?;
        if has_srq {
            self.objects.srqs.get(command.srq_handle)?;
        }
        let service = match command.qp_type {
            abi::QPT_RC => Service::Rc,
            abi::QPT_UC => self.require(Features::UC).map(|()| Service::Uc)?,
            abi::QPT_UD => Service::Ud,
            abi::QPT_GSI if context == KERNEL_CONTEXT => Service::Ud,
            _ => return Err(Refusal::Unsupported("that type of QP")),
        };
        let profile = self.objects.profile;
        ensure(
            command.max_send_wr.max(command.max_recv_wr) <= profile.max_qp_wr(),
            "the queue is too deep",
        )?;
        let directory = self.directory(command.pdir_dma, command.total_chunks.into());
        let (mut send, mut receives) = open_rings(&directory, &command, &self.objects.faults)?;
        if self.objects.has_quiet_doorbells(context) {
            send.set_quiet_word(QUIET_SEND_OFFSET);
            if let Receives::Own(ring) = &mut receives {
                ring.set_quiet_word(QUIET_RECEIVE_OFFSET);
            }
        }
        let qp = Qp {
            service,
            context,
            pd,
            send,
            receives,
            send_cq: command.send_cq_handle,
            receive_cq: command.recv_cq_handle,
            signal_all: command.sq_sig_all != 0,
            address: Default::default(),
        };

        let abi::QpCap {
            max_send_wr,
            max_recv_wr,
            max_send_sge,
            max_recv_sge,
            max_inline_data,
            ..
        } = qp.capacity();
        let qpn = match command.qp_type {
            abi::QPT_GSI => self
                .objects
                .qps
                .table
                .insert_reserved(GSI_QPN, qp)
                .ok_or(Refusal::Busy("GSI QP"))?,
            _ => self.objects.qps.insert(qp)?,
        };
        self.count_users(qpn, 1)?;
        self.transport.create_qp(qpn, service, pd, has_srq);
        Ok(if self.objects.version >= abi::QPHANDLE_VERSION {
            let qp_handle = self.objects.qp_handle(qpn);
            let qpn = match (profile, qpn) {
                // Packets still know it as QP 1. The C driver takes any number but 0.
                (Profile::Esxi, GSI_QPN) => profile.max_qp() + 1,
                _ => qpn,
            };
            Response::new(&abi::CreatedQp {
                qpn,
                qp_handle,
                max_send_wr,
                max_recv_wr,
                max_send_sge,
                max_recv_sge,
                max_inline_data,
            })
        } else {
            Response::new(&abi::CreatedQpWithoutHandle {
                qpn,
                max_send_wr,
                max_recv_wr,
                max_send_sge,
                max_recv_sge,
                max_inline_data,
            })
        })
    }

    /// Only this command fails in its response, which the C driver turns into `EINVAL`.
    pub(super) fn modify_qp(&mut self, command: abi::ModifyQp) -> Outcome {
        let error = self.try_modify_qp(&command).err().map_or(0, |refusal| {
            debug!("refused: {refusal}");
            errno(&refusal)
        });
        Ok(Some(Response {
            error,
            body: Vec::new(),
        }))
    }

    fn try_modify_qp(&mut self, command: &abi::ModifyQp) -> Result<(), Refusal> {
        let qpn = self.objects.qp_number(command.qp_handle);
        let qp = self.objects.qps.get(qpn)?;
        let old = self.transport.query_qp(qpn).ok_or(ModifyError::UnknownQp)?;
        let new = apply(old, command.attr_mask, &command.attrs)?;
        self.transport.modify_qp(qpn, new)?;
        debug!("qp {qpn}: now in state {:?}", new.state);

        if command.attr_mask & abi::QP_AV != 0 {
            qp.address = command.attrs.ah_attr;
        }
        if new.state == State::Reset {
            qp.address = Default::default();
            qp.send.reset();
            if let Receives::Own(ring) = &mut qp.receives {
                ring.reset();
            }
        }
        // A message looks for its receive request. Only a flush needs telling, and will ask.
        if let (State::Init, Receives::Own(ring)) = (new.state, &qp.receives) {
            ring.waive_doorbells(self.memory);
        }
        Ok(())
    }

    pub(super) fn query_qp(&mut self, handle: u32) -> Outcome {
        let qpn = self.objects.qp_number(handle);
        let qp = self.objects.qps.get(qpn)?;
        let attributes = self.transport.query_qp(qpn).ok_or(ModifyError::UnknownQp)?;
        Ok(Response::new(&abi::QpAttr {
            qp_state: attributes.state as u32,
            cur_qp_state: attributes.state as u32,
            path_mtu: attributes.mtu as u32,
            path_mig_state: abi::MIG_MIGRATED,
            qkey: attributes.qkey,
            rq_psn: attributes.receive_psn.get(),
            sq_psn: attributes.send_psn.get(),
            dest_qp_num: attributes.dest_qp,
            qp_access_flags: attributes.access.bits(),
            pkey_index: attributes.pkey_index,
            en_sqd_async_notify: attributes.notify_drained.into(),
            sq_draining: self.transport.is_draining(qpn).into(),
            max_rd_atomic: attributes.max_reads,
            max_dest_rd_atomic: attributes.max_peer_reads,
            min_rnr_timer: attributes.min_rnr_timer,
            port_num: 1,
            timeout: attributes.timeout,
            retry_cnt: attributes.retry_count,
            rnr_retry: attributes.rnr_retry,
            cap: qp.capacity(),
            ah_attr: qp.address,
            ..Default::default()
        }))
    }

    pub(super) fn destroy_qp(&mut self, handle: u32) -> Outcome {
        let qpn = self.objects.qp_number(handle);
        self.count_users(qpn, -1)?;
        self.objects.qps.table.remove(qpn);
        self.objects.watched.forget(qpn);
        self.transport.destroy_qp(qpn);
        Ok(None)
    }
}
