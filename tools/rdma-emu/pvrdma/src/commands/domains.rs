// SPDX-License-Identifier: GPL-2.0

//! Commands for contexts and PDs.

use rdma_emu_sanitizer::Owner;

use super::{Commands, Outcome, Response};
use crate::abi;
use crate::limits::MAX_UAR;
use crate::objects::{FIRST_USER_PAGE, KERNEL_CONTEXT, Pd};
use crate::refusal::{Refusal, ensure};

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
        if let Some(it) = &mut self.objects.sanitizing {
            it.notes.remove(&handle);
            it.sanitizer.destroy_context(Owner::Context(handle));
        }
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
}
