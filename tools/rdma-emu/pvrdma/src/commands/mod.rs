// SPDX-License-Identifier: GPL-2.0

//! The command slot. A refused command changes nothing.

mod domains;
mod port;
mod qp;
mod queues;
mod regions;

use std::fmt::Debug;
use std::mem::offset_of;

use log::debug;
use rdma_emu_memory::{DmaFault, GuestMemory};
use rdma_emu_sanitizer::View;
use rdma_emu_transport::Transport;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::faults::{BAD_RESPONSE, command_name};
use crate::objects::Objects;
use crate::refusal::Refusal;
use crate::ring::PageDirectory;
use crate::{Features, Options, abi};

const HEADER_SIZE: u64 = size_of::<abi::CommandHeader>() as u64;

/// What follows a response's header.
struct Response {
    error: u8,
    body: Vec<u8>,
}

impl Response {
    fn new<T: Debug + Immutable + IntoBytes + ?Sized>(body: &T) -> Option<Self> {
        debug!("response {body:x?}");
        Some(Self {
            error: 0,
            body: body.as_bytes().to_vec(),
        })
    }
}

/// `None` is for commands whose response the C driver does not wait for. An interrupt for one of
/// those would pass for the answer to the next.
type Outcome = Result<Option<Response>, Refusal>;

/// Everything that a command can touch.
pub(crate) struct Commands<'a> {
    pub(crate) options: &'a Options,
    pub(crate) max_region_pages: u32,
    pub(crate) memory: &'a GuestMemory,
    pub(crate) shared: &'a abi::SharedRegion,
    pub(crate) objects: &'a mut Objects,
    pub(crate) transport: &'a mut Transport,
}

impl Commands<'_> {
    /// Carries out the command in the slot, and returns whether there is a response.
    pub(crate) fn execute(&mut self) -> Result<bool, Refusal> {
        let header: abi::CommandHeader = self.memory.read_value(self.shared.cmd_slot_dma)?;
        let name = command_name(header.cmd);
        // No completion may follow the reset or the end of its QP.
        self.objects.write_late(self.memory, None);
        if !self.objects.admit_command(name)? {
            return Ok(false);
        }
        let Some(Response { error, body }) = self.dispatch(header.cmd)? else {
            return Ok(false);
        };
        let header = abi::ResponseHeader {
            response: header.response,
            ack: header.cmd | abi::CMD_FIRST_RESP,
            err: error,
            reserved: [0; 3],
        };
        let mut response = [header.as_bytes(), &body].concat();
        if let Some(hit) = self.objects.faults.fire_on(&BAD_RESPONSE, name) {
            hit.overwrite(&mut response);
        }
        self.publish(response)?;
        Ok(true)
    }

    /// Writes `ack` last, as a driver may be waiting for it.
    fn publish(&self, mut response: Vec<u8>) -> Result<(), DmaFault> {
        const ACK: usize = offset_of!(abi::ResponseHeader, ack);

        let mut ack = 0u32;
        (ack.as_mut_bytes()).swap_with_slice(&mut response[ACK..][..size_of::<u32>()]);
        let slot = self.shared.resp_slot_dma;
        self.memory.write(slot, &response)?;
        self.memory.store_index(slot + ACK as u64, ack)
    }

    fn dispatch(&mut self, command: u32) -> Outcome {
        match command {
            abi::CMD_QUERY_PORT => self.call("QUERY_PORT", Self::query_port),
            abi::CMD_QUERY_PKEY => self.call("QUERY_PKEY", Self::query_pkey),
            abi::CMD_CREATE_BIND => self.call("CREATE_BIND", Self::create_bind),
            abi::CMD_DESTROY_BIND => self.call("DESTROY_BIND", Self::destroy_bind),
            abi::CMD_CREATE_UC => self.call("CREATE_UC", Self::create_context),
            abi::CMD_DESTROY_UC => self.call("DESTROY_UC", Self::destroy_context),
            abi::CMD_CREATE_PD => self.call("CREATE_PD", Self::create_pd),
            abi::CMD_DESTROY_PD => self.call("DESTROY_PD", Self::destroy_pd),
            abi::CMD_CREATE_MR => self.call("CREATE_MR", Self::create_mr),
            abi::CMD_DESTROY_MR => self.call("DESTROY_MR", Self::destroy_mr),
            abi::CMD_CREATE_CQ => self.call("CREATE_CQ", Self::create_cq),
            abi::CMD_DESTROY_CQ => self.call("DESTROY_CQ", Self::destroy_cq),
            abi::CMD_CREATE_SRQ => self.call("CREATE_SRQ", Self::create_srq),
            abi::CMD_MODIFY_SRQ => self.call("MODIFY_SRQ", Self::modify_srq),
            abi::CMD_QUERY_SRQ => self.call("QUERY_SRQ", Self::query_srq),
            abi::CMD_DESTROY_SRQ => self.call("DESTROY_SRQ", Self::destroy_srq),
            abi::CMD_CREATE_QP => self.call("CREATE_QP", Self::create_qp),
            abi::CMD_MODIFY_QP => self.call("MODIFY_QP", Self::modify_qp),
            abi::CMD_QUERY_QP => self.call("QUERY_QP", Self::query_qp),
            abi::CMD_DESTROY_QP => self.call("DESTROY_QP", Self::destroy_qp),
            abi::CMD_QUERY_COUNTERS => self.call("QUERY_COUNTERS", Self::query_counters),
            abi::CMD_ATTACH_GROUP => self.call("ATTACH_GROUP", Self::attach_group),
            abi::CMD_DETACH_GROUP => self.call("DETACH_GROUP", Self::detach_group),
            abi::CMD_MOVE_CQ => self.call("MOVE_CQ", Self::move_cq),
            abi::CMD_MOVE_SRQ => self.call("MOVE_SRQ", Self::move_srq),
            abi::CMD_MODIFY_MR => self.call("MODIFY_MR", Self::modify_mr),
            _ => {
                debug!("command {command:#x}");
                Err(Refusal::Unsupported("that command"))
            }
        }
    }

    /// Copies out what follows the header, and passes it to `handler`. For many commands that is
    /// a handle and nothing else of use.
    fn call<T: Debug + FromBytes + IntoBytes>(
        &mut self,
        name: &str,
        handler: fn(&mut Self, T) -> Outcome,
    ) -> Outcome {
        let body = self
            .memory
            .read_value(self.shared.cmd_slot_dma + HEADER_SIZE)?;
        debug!("command {name} {body:x?}");
        handler(self, body)
    }

    /// Has the sanitizer see the last requests of a QP, before it changes.
    fn look_at_qp(&mut self, qpn: u32) {
        let (memory, regions) = (self.memory, self.transport.regions());
        self.objects.look_at_qp(qpn, View { memory, regions });
    }

    fn require(&self, feature: Features) -> Result<(), Refusal> {
        self.objects.features.require(feature)
    }

    fn directory(&self, address: u64, len: u32) -> PageDirectory<'_> {
        let budget = &self.objects.budget;
        PageDirectory {
            memory: self.memory,
            budget,
            address,
            len,
            max_len: abi::PAGE_DIR_MAX_PAGES as u32,
        }
    }
}
