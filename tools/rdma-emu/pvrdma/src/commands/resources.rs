// SPDX-License-Identifier: GPL-2.0

//! Commands for contexts, PDs, MRs, CQs and SRQs.

use rdma_emu_memory::{Access, PAGE_SIZE, Region, Regions};

use super::{Commands, Outcome, Response};
use crate::abi::{CQ_SOURCE_GID, CQ_VECTOR_MASK, CqFlags};
use crate::cq::Cq;
use crate::faults::{CQ, RECEIVE};
use crate::limits::{MAX_CQE, MAX_UAR};
use crate::objects::{FIRST_USER_PAGE, KERNEL_CONTEXT, Pd, Srq};
use crate::refusal::{Refusal, ensure};
use crate::ring::{Indices, ResultRing, WorkRing};
use crate::wqe::{mapping, region_access};
use crate::{Features, Profile, abi};

impl Commands<'_> {
    pub(super) fn create_context(&mut self, command: abi::CreateContext) -> Outcome {
        let mut page = command.pfn64.wrapping_sub(self.shared.uar_pfn64);
        if self.objects.version < abi::PPN64_VERSION {
            page &= u64::from(u32::MAX);
        }
        ensure(
            page < MAX_UAR.into(),
            "the doorbell page is outside the BAR",
        )?;
        let context = &mut self.objects.contexts[page as usize];
        if context.is_some() {
            return Err(Refusal::Busy("doorbell page"));
        }
        *context = Some(0);
        Ok(Response::new(&match page as u32 {
            page if self.objects.passes_for_kernel(page) => KERNEL_CONTEXT,
            page => page,
        }))
    }

    pub(super) fn destroy_context(&mut self, handle: u32) -> Outcome {
        let handle = match handle {
            KERNEL_CONTEXT if self.objects.passes_for_kernel(FIRST_USER_PAGE) => FIRST_USER_PAGE,
            _ => handle,
        };
        if *self.objects.context(handle)? > 0 || handle == KERNEL_CONTEXT {
            return Err(Refusal::Busy("context"));
        }
        self.objects.contexts[handle as usize] = None;
        Ok(None)
    }

    pub(super) fn create_pd(
        &mut self,
        abi::CreatePd {
            ctx_handle: context,
            ..
        }: abi::CreatePd,
    ) -> Outcome {
        self.objects.context(context)?;
        let handle = self.objects.pds.insert(Pd { context, users: 0 })?;
        *self.objects.context(context)? += 1;
        Ok(Response::new(&handle))
    }

    pub(super) fn destroy_pd(&mut self, handle: u32) -> Outcome {
        let pd = self.objects.pds.remove(handle, |pd| pd.users)?;
        *self.objects.context(pd.context)? -= 1;
        Ok(None)
    }

    pub(super) fn create_mr(&mut self, command: abi::CreateMr) -> Outcome {
        // A key works only in its own PD, so this also keeps such keys from user QPs.
        let is_kernel = self.objects.pds.get(command.pd_handle)?.context == KERNEL_CONTEXT;
        ensure(
            is_kernel || command.flags == 0,
            "only the kernel may name bus addresses",
        )?;
        let region = match command.flags {
            0 => {
                let mut directory = self.directory(command.pdir_dma, command.nchunks);
                if self.objects.features.contains(Features::LARGE_MR) {
                    directory.max_len = self.max_region_pages;
                }
                Region::Fixed(mapping(
                    &directory,
                    command.start,
                    command.length,
                    command.access_flags,
                )?)
            }
            abi::MR_FLAG_DMA => {
                let access = region_access(command.access_flags)?;
                if !Access::LOCAL_WRITE.contains(access) {
                    return Err(Refusal::Unsupported("remote access to a DMA region"));
                }
                Region::Bus {
                    writable: !access.is_empty(),
                }
            }
            abi::MR_FLAG_FRMR => {
                ensure(
                    command.nchunks <= self.objects.features.max_fast_reg_pages(),
                    "it has too many pages",
                )?;
                Region::Fast {
                    max_pages: command.nchunks,
                    mapping: None,
                }
            }
            _ => return Err(Refusal::Unsupported("that kind of region")),
        };
        let key = self
            .transport
            .regions_mut()
            .insert(command.pd_handle, region);
        let key = key.ok_or(Refusal::Exhausted("MR"))?;
        self.objects.pds.get(command.pd_handle)?.users += 1;
        Ok(Response::new(&abi::CreatedMr {
            mr_handle: Regions::handle(key),
            lkey: key,
            rkey: key,
            reserved: [0; 4],
        }))
    }

    pub(super) fn destroy_mr(&mut self, handle: u32) -> Outcome {
        let pd = self.transport.regions_mut().remove(handle);
        self.objects
            .pds
            .get(pd.ok_or(Refusal::Unknown("MR", handle))?)?
            .users -= 1;
        Ok(None)
    }

    pub(super) fn create_cq(&mut self, command: abi::CreateCq) -> Outcome {
        const SMALL: usize = size_of::<abi::Cqe>();
        const LARGE: usize = abi::LARGE_CQE_SIZE;

        self.objects.context(command.ctx_handle)?;
        let features = self.objects.features;
        let abi::CqOptions {
            cqe_size: size,
            flags,
        } = zerocopy::transmute!(command.reserved);
        let (vector, flags) = match features.contains(Features::CQ_VECTORS) {
            true => (CqFlags::from_raw(flags).vector, flags & !CQ_VECTOR_MASK),
            false => (0, flags),
        };
        let [size, flags] = match features.contains(Features::SOURCE_GID) {
            true => [size, flags],
            false => [0, 0],
        };
        ensure(
            self.objects.events.has_vector(vector),
            "there is no such completion vector",
        )?;
        let stride = match (usize::from(size), flags) {
            (0 | SMALL, 0) => SMALL,
            (LARGE, 0 | CQ_SOURCE_GID) => LARGE,
            _ => {
                return Err(Refusal::Invalid(
                    "the entry size does not go with the flags",
                ));
            }
        };
        ensure(command.cqe <= MAX_CQE, "the queue is too deep")?;
        let cqe = match self.objects.profile {
            Profile::Default => command.cqe,
            Profile::Esxi => command.cqe.max(PAGE_SIZE as u32 / stride as u32),
        };
        let ring = ResultRing::new(
            &self.directory(command.pdir_dma, command.nchunks),
            cqe,
            stride,
        )?
        .exposed(&self.objects.faults, CQ);
        let cq_handle =
            self.objects
                .cqs
                .insert(Cq::new(command.ctx_handle, vector, ring, flags != 0))?;
        *self.objects.context(command.ctx_handle)? += 1;
        Ok(Response::new(&abi::CreatedCq { cq_handle, cqe }))
    }

    pub(super) fn destroy_cq(&mut self, handle: u32) -> Outcome {
        let cq = self.objects.cqs.remove(handle, |cq| cq.users)?;
        *self.objects.context(cq.context)? -= 1;
        Ok(None)
    }

    pub(super) fn create_srq(&mut self, command: abi::CreateSrq) -> Outcome {
        let (
            pd,
            abi::SrqAttr {
                max_wr, max_sge, ..
            },
        ) = (command.pd_handle, command.attrs);
        let context = self.objects.pds.get(pd)?.context;
        if context == KERNEL_CONTEXT && !self.objects.passes_for_kernel(FIRST_USER_PAGE) {
            self.require(Features::KERNEL_SRQ)?;
        }
        if command.srq_type != 0 {
            return Err(Refusal::Unsupported("that type of SRQ"));
        }
        let directory = self.directory(command.pdir_dma, command.nchunks);
        let mut ring =
            WorkRing::new::<abi::ReceiveWqe>(&directory, Indices::Rx, 1, max_wr, max_sge)?
                .exposed(&self.objects.faults, RECEIVE);
        if self.objects.has_quiet_doorbells(context) {
            ring.set_quiet_word(abi::QUIET_RECEIVE_OFFSET);
        }
        let handle = self.objects.srqs.insert(Srq {
            pd,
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
        self.objects.pds.get(pd)?.users += 1;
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
        self.objects.pds.get(srq.pd)?.users -= 1;
        Ok(None)
    }
}
