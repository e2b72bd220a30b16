// SPDX-License-Identifier: GPL-2.0

//! Commands for queue pairs.

use log::debug;
use rdma_emu_memory::Access;
use rdma_emu_transport::wire::{Mac, Psn, Service};
use rdma_emu_transport::{Attributes, GSI_QPN, ModifyError, Mtu, Path, State};

use super::port::check_port;
use super::{Commands, Outcome, Response};
use crate::abi::{QUIET_RECEIVE_OFFSET, QUIET_SEND_OFFSET};
use crate::faults::{RECEIVE, SEND};
use crate::objects::{KERNEL_CONTEXT, Qp, Receives, Sends};
use crate::refusal::{Refusal, ensure, errno};
use crate::ring::{Indices, WorkRing};
use crate::wqe::Writer;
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
        let mut it = abi::QpCap::default();
        if let Some(Sends { ring, .. }) = &self.sends {
            (it.max_send_wr, it.max_send_sge) = (ring.depth(), ring.max_sge());
            it.max_inline_data = ring.max_inline();
        }
        if let Receives::Own { ring, .. } = &self.receives {
            (it.max_recv_wr, it.max_recv_sge) = (ring.depth(), ring.max_sge());
        }
        it
    }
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
        if let Some(Sends { cq, .. }) = qp.sends {
            adjust(&mut self.objects.cqs.get(cq)?.users);
        }
        if let Receives::Own { cq, .. } | Receives::Shared { cq, .. } = qp.receives {
            adjust(&mut self.objects.cqs.get(cq)?.users);
        }
        if let Receives::Shared { srq, .. } = qp.receives {
            adjust(&mut self.objects.srqs.get(srq)?.users);
        }
        Ok(())
    }

    /// Opens a QP's send ring, which has `send_chunks` pages after the header page.
    fn open_sends(
        &self,
        command: &abi::CreateQp,
        writer: Writer,
        quiet: bool,
    ) -> Result<Sends, Refusal> {
        let (cq, end) = (command.send_cq_handle, 1 + u32::from(command.send_chunks));
        self.objects.cqs.peek(cq)?;
        ensure(
            end <= command.total_chunks.into(),
            "the send queue has more pages than the QP",
        )?;
        let max_inline = if writer == Writer::Extended {
            command.max_inline_data
        } else {
            0
        };
        let (directory, sizes) = (
            self.directory(command.pdir_dma, end),
            (command.max_send_sge, max_inline),
        );
        let mut ring =
            WorkRing::new::<abi::SendWqe>(&directory, Indices::Tx, 1, command.max_send_wr, sizes)?
                .exposed(&self.objects.faults, SEND);
        if quiet {
            ring.set_quiet_word(QUIET_SEND_OFFSET);
        }
        Ok(Sends {
            ring,
            cq,
            signal_all: command.sq_sig_all != 0,
            writer,
        })
    }

    /// Finds a QP's SRQ, or opens the ring that follows its send ring.
    fn open_receives(&self, command: &abi::CreateQp, quiet: bool) -> Result<Receives, Refusal> {
        let (cq, srq) = (command.recv_cq_handle, command.srq_handle);
        self.objects.cqs.peek(cq)?;
        if command.is_srq != 0 {
            ensure(
                self.objects.srqs.peek(srq)?.xrc.is_none(),
                "the SRQ is for XRC",
            )?;
            return Ok(Receives::Shared { srq, cq });
        }
        let directory = self.directory(command.pdir_dma, command.total_chunks.into());
        let (first_page, sizes) = (
            1 + u64::from(command.send_chunks),
            (command.max_recv_sge, 0),
        );
        let mut ring = WorkRing::new::<abi::ReceiveWqe>(
            &directory,
            Indices::Rx,
            first_page,
            command.max_recv_wr,
            sizes,
        )?
        .exposed(&self.objects.faults, RECEIVE);
        if quiet {
            ring.set_quiet_word(QUIET_RECEIVE_OFFSET);
        }
        Ok(Receives::Own { ring, cq })
    }

    fn open_qp(&self, command: &abi::CreateQp) -> Result<Qp, Refusal> {
        let (pd, features) = (command.pd_handle, self.objects.features);
        let context = self.objects.pds.peek(pd)?.context;
        let service = match command.qp_type {
            abi::QPT_RC => Service::Rc,
            abi::QPT_UC => self.require(Features::UC).map(|()| Service::Uc)?,
            abi::QPT_UD => Service::Ud,
            abi::QPT_GSI if context == KERNEL_CONTEXT => Service::Ud,
            abi::QPT_XRC_INI | abi::QPT_XRC_TGT => {
                self.require(Features::XRC).map(|()| Service::Xrc)?
            }
            _ => return Err(Refusal::Unsupported("that type of QP")),
        };
        ensure(
            command.max_send_wr.max(command.max_recv_wr) <= self.objects.profile.max_qp_wr(),
            "the queue is too deep",
        )?;
        let has = |feature, flag| features.contains(feature) && command.reserved[0] & flag != 0;
        let is_extended = has(Features::USER_QUEUES, abi::QP_EXTENDED);
        let writer = match context {
            _ if is_extended => Writer::Extended,
            KERNEL_CONTEXT => Writer::Kernel,
            _ => Writer::StockProvider,
        };
        let quiet = self.objects.has_quiet_doorbells(context, is_extended);
        let sends = || self.open_sends(command, writer, quiet);
        let (sends, receives) = match command.qp_type {
            abi::QPT_XRC_TGT => (None, Receives::Xrc { filling: None }),
            abi::QPT_XRC_INI => (Some(sends()?), Receives::None),
            _ => (Some(sends()?), self.open_receives(command, quiet)?),
        };
        let mut qp = Qp {
            service,
            context,
            pd,
            sends,
            receives,
            hears_itself: !has(Features::MULTICAST, abi::QP_BLOCK_OWN_MULTICAST),
            address: Default::default(),
        };
        let is_marked = self.objects.has_marks(context);
        qp.send_ring()
            .into_iter()
            .for_each(|ring| ring.is_marked = is_marked);
        if let Receives::Own { ring, .. } = &mut qp.receives {
            ring.is_marked = is_marked;
        }
        Ok(qp)
    }

    pub(super) fn create_qp(&mut self, command: abi::CreateQp) -> Outcome {
        let (qp, profile) = (self.open_qp(&command)?, self.objects.profile);
        let (service, pd) = (qp.service, qp.pd);
        let has_srq = matches!(qp.receives, Receives::Shared { .. } | Receives::Xrc { .. });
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
        self.objects.introduce_qp(qpn);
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
        self.look_at_qp(qpn);
        let old = self.transport.query_qp(qpn).ok_or(ModifyError::UnknownQp)?;
        let new = apply(old, command.attr_mask, &command.attrs)?;
        self.transport.modify_qp(qpn, new)?;
        debug!("qp {qpn}: now in state {:?}", new.state);
        self.objects.sanitize(|it| it.modify_qp(qpn, new));
        let qp = self.objects.qps.get(qpn)?;

        if command.attr_mask & abi::QP_AV != 0 {
            qp.address = command.attrs.ah_attr;
        }
        if new.state == State::Reset {
            qp.address = Default::default();
            qp.send_ring().into_iter().for_each(WorkRing::reset);
            match &mut qp.receives {
                Receives::Own { ring, .. } => ring.reset(),
                Receives::Xrc { filling } => *filling = None,
                Receives::Shared { .. } | Receives::None => {}
            }
        }
        // A message looks for its receive request. Only a flush needs telling, and will ask.
        if let (State::Init, Receives::Own { ring, .. }) = (new.state, &qp.receives) {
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
        self.look_at_qp(qpn);
        self.objects.sanitize(|it| it.destroy_qp(qpn));
        self.objects.qps.table.remove(qpn);
        self.transport.destroy_qp(qpn);
        Ok(None)
    }
}
