// SPDX-License-Identifier: GPL-2.0

//! Commands for CQs and SRQs.

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_sanitizer::{Owner, QueueId};
use rdma_emu_transport::{Attributes, ModifyError, State};

use super::{Commands, Outcome, Response};
use crate::abi::CqFlags;
use crate::cq::Cq;
use crate::faults::{CQ, RECEIVE};
use crate::limits::MAX_CQE;
use crate::objects::{Qp, Receives, Srq, XrcSrq};
use crate::refusal::{Refusal, ensure};
use crate::ring::{Indices, ResultRing, WorkRing};
use crate::{Features, Profile, abi};

/// Returns the flags of a new CQ, and the size of its entries.
fn cq_options(features: Features, options: abi::CqOptions) -> Result<(CqFlags, usize), Refusal> {
    const SMALL: usize = size_of::<abi::Cqe>();
    const LARGE: usize = abi::LARGE_CQE_SIZE;

    let bits = |feature, mask| if features.contains(feature) { mask } else { 0 };
    let of_entries = bits(Features::SOURCE_GID, abi::CQ_SOURCE_GID)
        | bits(Features::USER_QUEUES, abi::CQ_EXTENDED | abi::CQ_TIMESTAMPS);
    let known = of_entries | bits(Features::CQ_VECTORS, abi::CQ_VECTOR_MASK);
    let flags = CqFlags::from_raw(options.flags & known);
    // A driver that knows neither extension can have left anything in these bytes.
    if of_entries == 0 {
        return Ok((flags, SMALL));
    }
    ensure(options.flags & !known == 0, "a flag is unknown")?;
    match usize::from(options.cqe_size) {
        0 | SMALL if !flags.source_gid && !flags.timestamps => Ok((flags, SMALL)),
        LARGE => Ok((flags, LARGE)),
        _ => Err(Refusal::Invalid(
            "the entry size does not go with the flags",
        )),
    }
}

impl Commands<'_> {
    pub(super) fn create_cq(&mut self, command: abi::CreateCq) -> Outcome {
        self.objects.context(command.ctx_handle)?;
        let options = zerocopy::transmute!(command.reserved);
        let (flags, stride) = cq_options(self.objects.features, options)?;
        ensure(
            self.objects.events.has_vector(flags.vector),
            "there is no such completion vector",
        )?;
        ensure(command.cqe <= MAX_CQE, "the queue is too deep")?;
        let cqe = match self.objects.profile {
            Profile::Default => command.cqe,
            Profile::Esxi => command.cqe.max(PAGE_SIZE as u32 / stride as u32),
        };
        let directory = self.directory(command.pdir_dma, command.nchunks);
        let ring = ResultRing::new(&directory, cqe, stride)?.exposed(&self.objects.faults, CQ);
        let cq_handle = self
            .objects
            .cqs
            .insert(Cq::new(command.ctx_handle, flags, ring))?;
        *self.objects.context(command.ctx_handle)? += 1;
        let owner = self.objects.owner(command.ctx_handle);
        self.objects
            .sanitize(|it| it.create_cq(cq_handle, owner, cqe));
        Ok(Response::new(&abi::CreatedCq { cq_handle, cqe }))
    }

    pub(super) fn move_cq(&mut self, command: abi::MoveCq) -> Outcome {
        self.require(Features::RESHAPE)?;
        ensure(command.depth <= MAX_CQE, "the queue is too deep")?;
        let (cqs, directory) = (
            &self.objects.cqs,
            self.directory(command.pdir_dma, command.nchunks),
        );
        let moved = cqs
            .peek(command.handle)?
            .ring
            .moved(&directory, command.depth)?;
        self.objects.cqs.get(command.handle)?.ring = moved;
        self.objects
            .sanitize(|it| it.resize_cq(command.handle, command.depth));
        Ok(None)
    }

    pub(super) fn destroy_cq(&mut self, handle: u32) -> Outcome {
        let cq = self.objects.cqs.remove(handle, |cq| cq.users)?;
        *self.objects.context(cq.context)? -= 1;
        self.objects.sanitize(|it| it.destroy_cq(handle));
        Ok(None)
    }

    /// Adds `change` to the count of users of all that an SRQ depends on.
    fn count_srq_users(
        &mut self,
        pd: u32,
        xrc: Option<XrcSrq>,
        change: i32,
    ) -> Result<(), Refusal> {
        let adjust = |users: &mut u32| *users = users.wrapping_add_signed(change);
        adjust(&mut self.objects.pds.get(pd)?.users);
        if let Some(XrcSrq { domain, cq }) = xrc {
            adjust(&mut self.objects.pds.get(domain)?.users);
            adjust(&mut self.objects.cqs.get(cq)?.users);
        }
        Ok(())
    }

    pub(super) fn create_srq(&mut self, whole: abi::CreateXrcSrq) -> Outcome {
        let (command, pd) = (whole.base, whole.base.pd_handle);
        let abi::SrqAttr {
            max_wr, max_sge, ..
        } = command.attrs;
        let context = self.objects.pds.get(pd)?.context;
        let owner = self.objects.owner(context);
        if owner == Owner::Kernel {
            self.require(Features::KERNEL_SRQ)?;
        }
        let xrc = match command.srq_type {
            abi::SRQT_BASIC => None,
            abi::SRQT_XRC => {
                self.require(Features::XRC)?;
                let (domain, cq) = (whole.domain_handle, whole.cq_handle);
                self.objects.pds.get(domain)?;
                self.objects.cqs.get(cq)?;
                Some(XrcSrq { domain, cq })
            }
            _ => return Err(Refusal::Unsupported("that type of SRQ")),
        };
        let directory = self.directory(command.pdir_dma, command.nchunks);
        let mut ring =
            WorkRing::new::<abi::ReceiveWqe>(&directory, Indices::Rx, 1, max_wr, (max_sge, 0))?
                .exposed(&self.objects.faults, RECEIVE);
        ring.is_marked = self.objects.has_marks(context);
        if self.objects.has_quiet_doorbells(context, false) {
            ring.set_quiet_word(abi::QUIET_RECEIVE_OFFSET);
        }
        let handle = self.objects.srqs.insert(Srq {
            pd,
            xrc,
            users: 0,
            ring,
            limit: 0,
            failed: false,
        })?;
        self.objects
            .srqs
            .get(handle)?
            .ring
            .waive_doorbells(self.memory);
        self.count_srq_users(pd, xrc, 1)?;
        self.objects
            .sanitize(|it| it.create_srq(handle, owner, pd, max_wr));
        Ok(Response::new(&handle))
    }

    pub(super) fn modify_srq(&mut self, command: abi::ModifySrq) -> Outcome {
        let srq = self.objects.srqs.get(command.srq_handle)?;
        if command.attr_mask != abi::SRQ_LIMIT {
            return Err(Refusal::Unsupported("changing more than an SRQ's limit"));
        }
        ensure(
            command.attrs.srq_limit <= srq.ring.depth(),
            "the limit is above the SRQ's depth",
        )?;
        srq.limit = command.attrs.srq_limit;
        Ok(None)
    }

    pub(super) fn move_srq(&mut self, command: abi::MoveSrq) -> Outcome {
        self.require(Features::RESHAPE)?;
        let srq = self.objects.srqs.peek(command.handle)?;
        ensure(
            srq.limit <= command.depth,
            "the limit is above the SRQ's depth",
        )?;
        let directory = self.directory(command.pdir_dma, command.nchunks);
        let moved = srq.ring.moved(&directory, command.depth)?;
        self.objects.srqs.get(command.handle)?.ring = moved;
        self.objects
            .sanitize(|it| it.resize_queue(QueueId::Shared(command.handle), command.depth));
        Ok(None)
    }

    pub(super) fn query_srq(&mut self, handle: u32) -> Outcome {
        let Srq { ring, limit, .. } = self.objects.srqs.get(handle)?;
        Ok(Response::new(&abi::SrqAttr {
            max_wr: ring.depth(),
            max_sge: ring.max_sge(),
            srq_limit: *limit,
            reserved: 0,
        }))
    }

    pub(super) fn destroy_srq(&mut self, handle: u32) -> Outcome {
        let srq = self.objects.srqs.remove(handle, |srq| srq.users)?;
        self.count_srq_users(srq.pd, srq.xrc, -1)?;
        self.objects.sanitize(|it| it.destroy_srq(handle));
        if srq.xrc.is_some() {
            self.stop_targets_of(handle)?;
        }
        Ok(None)
    }

    /// Fails the XRC targets that are filling a request of an SRQ which is gone.
    fn stop_targets_of(&mut self, srq: u32) -> Result<(), Refusal> {
        let is_filling =
            |qp: &Qp| matches!(qp.receives, Receives::Xrc { filling } if filling == Some(srq));
        let targets = self
            .objects
            .qps
            .table
            .iter()
            .filter(|(_, qp)| is_filling(qp));
        for qpn in Vec::from_iter(targets.map(|(qpn, _)| qpn)) {
            self.objects.qps.get(qpn)?.receives = Receives::Xrc { filling: None };
            let old = self.transport.query_qp(qpn).ok_or(ModifyError::UnknownQp)?;
            self.transport.modify_qp(
                qpn,
                Attributes {
                    state: State::Error,
                    ..old
                },
            )?;
            let handle = self.objects.qp_handle(qpn);
            self.objects.events.report(abi::EVENT_QP_FATAL, handle);
        }
        Ok(())
    }
}
