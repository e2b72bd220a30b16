// SPDX-License-Identifier: GPL-2.0

//! Commands for memory regions and windows.

use rdma_emu_memory::{Access, Mapping, Region, Regions, WindowKind};

use super::{Commands, Outcome, Response};
use crate::objects::KERNEL_CONTEXT;
use crate::refusal::{Refusal, ensure};
use crate::wqe::{mapping, region_access};
use crate::{Features, abi};

impl Commands<'_> {
    fn fixed_mapping(&self, command: &abi::CreateMr) -> Result<Mapping, Refusal> {
        let mut directory = self.directory(command.pdir_dma, command.nchunks);
        if self.objects.features.contains(Features::LARGE_MR) {
            directory.max_len = self.max_region_pages;
        }
        mapping(
            &directory,
            command.start,
            command.length,
            command.access_flags,
        )
    }

    pub(super) fn create_mr(&mut self, command: abi::CreateMr) -> Outcome {
        // A key works only in its own PD, so this also keeps such keys from user QPs.
        let context = self.objects.pds.get(command.pd_handle)?.context;
        ensure(
            context == KERNEL_CONTEXT
                || command.flags & (abi::MR_FLAG_DMA | abi::MR_FLAG_FRMR) == 0,
            "only the kernel may name bus addresses",
        )?;
        let window = |kind| {
            self.require(Features::WINDOWS).map(|()| Region::Window {
                kind,
                binding: None,
            })
        };
        let region = match command.flags {
            0 => Region::Fixed(self.fixed_mapping(&command)?),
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
            abi::MR_FLAG_WINDOW_1 => window(WindowKind::One)?,
            abi::MR_FLAG_WINDOW_2 => window(WindowKind::Two)?,
            _ => return Err(Refusal::Unsupported("that kind of region")),
        };
        let key = self
            .transport
            .regions_mut()
            .insert(command.pd_handle, region);
        let key = key.ok_or(Refusal::Exhausted("MR"))?;
        self.objects.pds.get(command.pd_handle)?.users += 1;
        if command.flags == 0 {
            let owner = self.objects.owner(context);
            self.objects.sanitize(|it| it.count_creation(owner));
        }
        Ok(Response::new(&abi::CreatedMr {
            mr_handle: Regions::handle(key),
            lkey: key,
            rkey: self.transport.regions().remote_key(key),
            reserved: [0; 4],
        }))
    }

    pub(super) fn modify_mr(
        &mut self,
        abi::ModifyMr {
            base, mr_handle, ..
        }: abi::ModifyMr,
    ) -> Outcome {
        self.require(Features::RESHAPE)?;
        self.objects.pds.get(base.pd_handle)?;
        ensure(base.flags == 0, "a region cannot change its kind")?;
        let mapping = self.fixed_mapping(&base)?;
        let old_pd = self
            .transport
            .regions_mut()
            .replace(mr_handle, base.pd_handle, mapping);
        let old_pd = old_pd.ok_or(Refusal::Unknown("MR with fixed pages", mr_handle))?;
        self.objects.pds.get(old_pd)?.users -= 1;
        self.objects.pds.get(base.pd_handle)?.users += 1;
        Ok(None)
    }

    pub(super) fn destroy_mr(&mut self, handle: u32) -> Outcome {
        if self.objects.sanitizing.is_some() {
            let live = self.objects.live_queues(self.transport, self.memory);
            self.objects.sanitize(|it| it.lose_region(handle, &live));
        }
        let pd = self.transport.regions_mut().remove(handle);
        self.objects
            .pds
            .get(pd.ok_or(Refusal::Unknown("MR", handle))?)?
            .users -= 1;
        Ok(None)
    }
}
