// SPDX-License-Identifier: GPL-2.0

//! Admin commands. One that is refused changes nothing.

mod features;
mod qp;
mod regions;
mod resources;

use std::fmt::Debug;

use log::debug;
use rdma_emu_memory::GuestMemory;
use rdma_emu_model::Refusal;
use rdma_emu_srd::Srd;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::admin::{Admin, Command};
use crate::objects::Objects;
use crate::send_memory::SendMemory;
use crate::{Options, abi};

/// What follows the header of a response.
type Body = [u32; 14];
type Outcome = Result<Body, Refusal>;

fn reply<T: Debug + Immutable + IntoBytes>(value: T) -> Outcome {
    const { assert!(size_of::<T>() <= size_of::<Body>()) };
    debug!("response {value:x?}");
    let mut body = Body::default();
    body.as_mut_bytes()[..size_of::<T>()].copy_from_slice(value.as_bytes());
    Ok(body)
}

fn done() -> Outcome {
    Ok(Body::default())
}

fn parse<T: Debug + FromBytes>(bytes: &[u8]) -> Result<T, Refusal> {
    let (value, _) = T::read_from_prefix(bytes).map_err(|_| Refusal::Invalid("it is too short"))?;
    debug!("command {value:x?}");
    Ok(value)
}

fn status_of(refusal: &Refusal) -> u8 {
    match refusal {
        Refusal::Exhausted(_) => abi::ADMIN_RESOURCE_ALLOCATION_FAILURE,
        Refusal::Unsupported(_) => abi::ADMIN_UNSUPPORTED_OPCODE,
        Refusal::Dma(_) => abi::ADMIN_MALFORMED_REQUEST,
        Refusal::Invalid(_) | Refusal::Unknown(..) | Refusal::Modify(_) => {
            abi::ADMIN_ILLEGAL_PARAMETER
        }
        Refusal::Busy(_) => abi::ADMIN_RESOURCE_BUSY,
        Refusal::Fault(status) => *status,
    }
}

/// Returns the response to `command`, all but its phase and its checksum.
pub(crate) fn response(command: &Command, outcome: Outcome) -> abi::Completion {
    let outcome = outcome.inspect_err(|refusal| debug!("refused: {refusal}"));
    abi::Completion {
        acq_common_descriptor: abi::CompletionHeader {
            command: command.header.command_id & abi::ADMIN_AQ_COMMON_DESC_COMMAND_ID_MASK,
            status: outcome
                .as_ref()
                .map_or_else(status_of, |_| abi::ADMIN_SUCCESS),
            ..Default::default()
        },
        response_specific_data: outcome.unwrap_or_default(),
    }
}

/// What commands work on.
pub(crate) struct Commands<'a> {
    pub(crate) options: &'a Options,
    pub(crate) memory: &'a GuestMemory,
    pub(crate) send_memory: &'a SendMemory,
    pub(crate) admin: &'a mut Admin,
    pub(crate) objects: &'a mut Objects,
    pub(crate) srd: &'a mut Srd,
}

impl Commands<'_> {
    pub(crate) fn execute(
        &mut self,
        Command {
            header,
            is_intact,
            body,
        }: &Command,
    ) -> Outcome {
        rdma_emu_model::ensure(*is_intact, "the command's checksum is wrong")?;
        match header.opcode {
            abi::ADMIN_CREATE_QP => self.create_qp(parse(body)?),
            abi::ADMIN_MODIFY_QP => self.modify_qp(parse(body)?),
            abi::ADMIN_QUERY_QP => self.query_qp(parse(body)?),
            abi::ADMIN_DESTROY_QP => self.destroy_qp(parse(body)?),
            abi::ADMIN_CREATE_AH => self.create_ah(parse(body)?),
            abi::ADMIN_DESTROY_AH => self.destroy_ah(parse(body)?),
            abi::ADMIN_REG_MR => self.register_mr(header.flags, parse(body)?),
            abi::ADMIN_DEREG_MR => self.deregister_mr(parse(body)?),
            abi::ADMIN_CREATE_CQ => self.create_cq(parse(body)?),
            abi::ADMIN_DESTROY_CQ => self.destroy_cq(parse(body)?),
            abi::ADMIN_GET_FEATURE => self.get_feature(parse(body)?),
            abi::ADMIN_SET_FEATURE => self.set_feature(parse(body)?),
            abi::ADMIN_GET_STATS => self.get_stats(parse(body)?),
            abi::ADMIN_ALLOC_PD => self.allocate_pd(),
            abi::ADMIN_DEALLOC_PD => self.deallocate_pd(parse(body)?),
            abi::ADMIN_ALLOC_UAR => self.allocate_uar(),
            abi::ADMIN_DEALLOC_UAR => self.deallocate_uar(parse(body)?),
            abi::ADMIN_CREATE_EQ => self.create_eq(parse(body)?),
            abi::ADMIN_DESTROY_EQ => self.destroy_eq(parse(body)?),
            _ => Err(Refusal::Unsupported("that command")),
        }
    }
}
