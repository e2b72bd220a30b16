// SPDX-License-Identifier: GPL-2.0

//! A small driver, which reaches the device only through its BARs and guest memory.

use std::os::unix::fs::FileExt;
use std::time::Instant;

use rdma_emu_efa::{Efa, Options, Profile, abi};
use rdma_emu_faults::Faults;
use rdma_emu_memory::GuestMemory;
use rdma_emu_pci::{Bus, Function};
use rdma_emu_srd::gid_of;
use rdma_emu_transport::Link;
use rdma_emu_transport::wire::Mac;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MAC: Mac = Mac([2, 0, 0, 0, 0, 1]);
pub(crate) const MEMORY_SIZE: u64 = 128 << 10;
pub(crate) const REGISTER_BAR: usize = abi::REG_BAR as usize;
pub(crate) const SEND_MEMORY_BAR: usize = abi::MEM_BAR as usize;
pub(crate) const DOORBELL_BAR: usize = 4;
pub(crate) const ARM_CQ: u32 = 1 << 31;
pub(crate) const ADMIN_DEPTH: u16 = 4;
pub(crate) const QUEUE_DEPTH: u16 = 32;
pub(crate) const QKEY: u32 = 5;

/// Keeps what the device sends.
#[derive(Default)]
pub(crate) struct Frames(pub(crate) Vec<Vec<u8>>);

impl Link for Frames {
    fn send(&mut self, frame: &[u8]) -> bool {
        self.0.push(frame.to_vec());
        true
    }

    fn is_congested(&self) -> bool {
        false
    }
}

pub(crate) struct Driver {
    pub(crate) device: Efa,
    pub(crate) bus: Bus,
    pub(crate) link: Frames,
    pub(crate) now: Instant,
    pub(crate) version: u8,
    /// Changes the checksum of each command.
    pub(crate) damage: u16,
    pub(crate) async_events: u64,
    free: u64,
    commands: u64,
    responses: u64,
    submitted: u16,
}

/// A process with an SRD QP that is ready, an AH for its own port, and a page of memory.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) uar: u16,
    pub(crate) pd: u16,
    pub(crate) ah: u16,
    pub(crate) key: u32,
    pub(crate) page: u64,
    pub(crate) cq: abi::CreatedCq,
    pub(crate) cq_ring: u64,
    pub(crate) qp: abi::CreatedQp,
    pub(crate) qp_command: abi::CreateQp,
}

impl Driver {
    pub(crate) fn new(version: u8) -> Self {
        Self::with_profile(version, Profile::DEFAULT)
    }

    pub(crate) fn with_profile(version: u8, profile: Profile) -> Self {
        Self::under(version, profile, rdma_emu_sanitizer::Oversight::default())
    }

    pub(crate) fn under(
        version: u8,
        profile: Profile,
        oversight: rdma_emu_sanitizer::Oversight,
    ) -> Self {
        let port = rdma_emu_srd::Options {
            mac: MAC,
            mtu: 4096,
            epoch: 0,
            out_of_order: false,
        };
        let mut driver = Self {
            device: Efa::new(
                Options {
                    port,
                    version,
                    profile,
                },
                Faults::default(),
            )
            .unwrap()
            .under(oversight),
            bus: Bus {
                memory: GuestMemory::anonymous(MEMORY_SIZE).unwrap(),
                ..Default::default()
            },
            link: Frames::default(),
            now: Instant::now(),
            version,
            damage: 0,
            async_events: 0,
            free: 4096,
            commands: 0,
            responses: 0,
            submitted: 0,
        };
        driver.start();
        driver
    }

    pub(crate) fn start(&mut self) {
        (self.commands, self.responses, self.async_events) =
            (self.page(), self.page(), self.page());
        self.submitted = 0;
        let caps = |size: usize| u32::from(ADMIN_DEPTH) | ((size as u32) << 16);
        for (offset, value) in [
            (abi::REGS_AQ_BASE_LO_OFF, self.commands as u32),
            (abi::REGS_AQ_CAPS_OFF, caps(self.command_size())),
            (abi::REGS_ACQ_BASE_LO_OFF, self.responses as u32),
            (abi::REGS_ACQ_CAPS_OFF, caps(64)),
            (abi::REGS_AENQ_BASE_LO_OFF, self.async_events as u32),
            (abi::REGS_AENQ_CAPS_OFF, caps(64)),
        ] {
            self.set(offset, value);
        }
    }

    fn command_size(&self) -> usize {
        if self.version < 3 { 64 } else { 128 }
    }

    pub(crate) fn page(&mut self) -> u64 {
        self.free += 4096;
        self.free - 4096
    }

    pub(crate) fn get<T: FromBytes + IntoBytes>(&self, address: u64) -> T {
        self.bus.memory.read_value(address).unwrap()
    }

    pub(crate) fn put<T: IntoBytes + Immutable>(&self, address: u64, value: T) {
        self.bus.memory.write_value(address, &value).unwrap();
    }

    pub(crate) fn run(&mut self) {
        self.device.run(&mut self.bus, &mut self.link, self.now);
    }

    pub(crate) fn write(&mut self, bar: usize, offset: u64, value: u32) {
        self.device.write(&mut self.bus, bar, offset, value);
        self.run();
    }

    pub(crate) fn set(&mut self, register: usize, value: u32) {
        self.write(REGISTER_BAR, register as u64, value);
    }

    pub(crate) fn ring(&mut self, doorbell: u32, value: u32) {
        self.write(DOORBELL_BAR, doorbell.into(), value);
    }

    /// Returns the response, or `None` if no proper one came.
    pub(crate) fn submit(&mut self, opcode: u8, flags: u8, body: &[u8]) -> Option<abi::Completion> {
        let (size, slot) = (self.command_size(), u64::from(self.submitted % ADMIN_DEPTH));
        let (command_id, phase) = (self.submitted & 0xfff, self.submitted & ADMIN_DEPTH == 0);
        let mut entry = abi::CommandHeader {
            command_id,
            opcode,
            flags,
        }
        .as_bytes()
        .to_vec();
        entry.resize(if size == 64 { 4 } else { 12 }, 0);
        entry.extend(body);
        entry.resize(size, 0);
        if size == 128 {
            let checksum = abi::checksum(&entry) ^ self.damage;
            entry[4..6].copy_from_slice(checksum.as_bytes());
        }
        self.bus
            .memory
            .write(self.commands + slot * size as u64, &entry)
            .unwrap();
        self.submitted = self.submitted.wrapping_add(1);
        self.set(abi::REGS_AQ_PROD_DB_OFF, self.submitted.into());

        let mut response: abi::Completion = self.get(self.responses + slot * 64);
        let header = &mut response.acq_common_descriptor;
        let is_ours = (header.command, header.flags) == (command_id, phase.into());
        let checksum = std::mem::take(&mut header.checksum);
        let expected = if self.version < 2 {
            0
        } else {
            abi::checksum(response.as_bytes())
        };
        (is_ours && checksum == expected).then_some(response)
    }

    /// Returns the response's body, or its status.
    pub(crate) fn command<R: FromBytes>(
        &mut self,
        opcode: u8,
        body: impl IntoBytes + Immutable,
    ) -> Result<R, u8> {
        let response = self.submit(opcode, 0, body.as_bytes()).unwrap();
        match response.acq_common_descriptor.status {
            abi::ADMIN_SUCCESS => Ok(R::read_from_prefix(
                response.response_specific_data.as_bytes(),
            )
            .unwrap()
            .0),
            status => Err(status),
        }
    }

    pub(crate) fn status(&mut self, opcode: u8, body: impl IntoBytes + Immutable) -> u8 {
        self.command::<()>(opcode, body).err().unwrap_or(0)
    }

    /// Returns the address of a new event queue's ring, and its number. It uses vector 1.
    pub(crate) fn event_queue(&mut self, depth: u16) -> (u64, u16) {
        let ring = self.page();
        (
            ring,
            self.command(abi::ADMIN_CREATE_EQ, eq_command(depth, ring))
                .unwrap(),
        )
    }

    /// Its CQ has 16-byte entries.
    pub(crate) fn process(&mut self, event_queue: Option<u16>) -> Process {
        let uar = self.command(abi::ADMIN_ALLOC_UAR, ()).unwrap();
        let pd = self.command(abi::ADMIN_ALLOC_PD, ()).unwrap();
        let (page, cq_ring, receive_ring) = (self.page(), self.page(), self.page());
        let dest_addr = gid_of(MAC).octets();
        let ah = self.command(
            abi::ADMIN_CREATE_AH,
            abi::CreateAh {
                dest_addr,
                pd,
                reserved: 0,
            },
        );
        let key = self.command(abi::ADMIN_REG_MR, region(pd, page));
        let mut command = cq_command(uar, cq_ring);
        if let Some(eqn) = event_queue {
            (command.cq_caps_1, command.eqn) =
                (abi::ADMIN_CREATE_CQ_CMD_INTERRUPT_MODE_ENABLED_MASK, eqn);
        }
        let cq: abi::CreatedCq = self.command(abi::ADMIN_CREATE_CQ, command).unwrap();
        let depth = u32::from(QUEUE_DEPTH);
        let qp_command = abi::CreateQp {
            pd,
            uar,
            qp_type: abi::ADMIN_QP_TYPE_SRD,
            rq_base_addr: receive_ring.into(),
            send_cq_idx: cq.cq_idx.into(),
            recv_cq_idx: cq.cq_idx.into(),
            qp_alloc_size: abi::QpSizes {
                send_queue_ring_size: 64 * depth,
                send_queue_depth: depth,
                recv_queue_ring_size: 16 * depth,
                recv_queue_depth: depth,
            },
            ..Default::default()
        };
        let qp: abi::CreatedQp = self.command(abi::ADMIN_CREATE_QP, qp_command).unwrap();
        for qp_state in abi::ADMIN_QP_STATE_INIT..=abi::ADMIN_QP_STATE_RTS {
            assert_eq!(
                self.status(abi::ADMIN_MODIFY_QP, transition(qp.qp_handle, qp_state)),
                0
            );
        }
        Process {
            uar,
            pd,
            ah: ah.unwrap(),
            key: key.unwrap(),
            page,
            cq,
            cq_ring,
            qp,
            qp_command,
        }
    }

    /// Writes the `index`th request of a process through its mapping of the BAR.
    pub(crate) fn put_send(&self, process: &Process, index: u16, wqe: abi::SendWqe) {
        let offset = process.qp.llq_descriptors_offset + 64 * u32::from(index % QUEUE_DEPTH);
        let file = self.device.memory(SEND_MEMORY_BAR).unwrap();
        file.write_all_at(wqe.as_bytes(), offset.into()).unwrap();
    }

    pub(crate) fn post_send(&mut self, process: &Process, index: u16, wqe: abi::SendWqe) {
        self.put_send(process, index, wqe);
        self.ring(process.qp.sq_db_offset, index.wrapping_add(1).into());
    }

    pub(crate) fn post_receive(
        &mut self,
        process: &Process,
        index: u16,
        descriptor: abi::ReceiveDescriptor,
    ) {
        let ring = u64::from(process.qp_command.rq_base_addr);
        self.put(ring + 16 * u64::from(index % QUEUE_DEPTH), descriptor);
        self.ring(process.qp.rq_db_offset, index.wrapping_add(1).into());
    }

    /// Returns the `index`th completion of a process, if it has come.
    pub(crate) fn completion(&self, process: &Process, index: u32) -> Option<abi::Cqe> {
        let depth = u32::from(QUEUE_DEPTH);
        let entry: abi::Cqe = self.get(process.cq_ring + 16 * u64::from(index % depth));
        (entry.common.flags & 1 == u8::from(index & depth == 0)).then_some(entry)
    }
}

pub(crate) fn transition(qp_handle: u32, qp_state: u32) -> abi::ModifyQp {
    let modify_mask = abi::ADMIN_MODIFY_QP_CMD_QP_STATE_MASK | abi::ADMIN_MODIFY_QP_CMD_QKEY_MASK;
    abi::ModifyQp {
        modify_mask,
        qp_handle,
        qp_state,
        qkey: QKEY,
        ..Default::default()
    }
}

/// Registers `page` at address 0, with every right.
pub(crate) fn region(pd: u16, page: u64) -> abi::RegisterMr {
    abi::RegisterMr {
        pd,
        pbl: [page.into(); 4],
        mr_length: 4096.into(),
        flags: 12,
        permissions: 7,
        ..Default::default()
    }
}

pub(crate) fn eq_command(depth: u16, ring: u64) -> abi::CreateEq {
    abi::CreateEq {
        depth,
        msix_vec: 1,
        caps: 4,
        ba: ring.into(),
        event_bitmask: 1,
        reserved: 0,
    }
}

pub(crate) fn cq_command(uar: u16, ring: u64) -> abi::CreateCq {
    abi::CreateCq {
        cq_caps_2: 4,
        sub_cq_depth: QUEUE_DEPTH,
        cq_ba: ring.into(),
        num_sub_cqs: 1,
        uar,
        ..Default::default()
    }
}

impl Process {
    /// Returns a request for the first 8 bytes of this process's page and of `peer`'s.
    pub(crate) fn request(&self, opcode: u8, peer: &Process) -> abi::SendWqe {
        let buffer = |lkey| abi::SendBuffer {
            length: 8,
            lkey,
            ..Default::default()
        };
        let first = if opcode == abi::IO_SEND {
            self.key
        } else {
            peer.key
        };
        abi::SendWqe {
            meta: abi::SendHeader {
                ctrl1: abi::IO_TX_META_DESC_META_DESC_MASK | opcode,
                ctrl2: abi::IO_TX_META_DESC_FIRST_MASK
                    | abi::IO_TX_META_DESC_LAST_MASK
                    | abi::IO_TX_META_DESC_COMP_REQ_MASK,
                dest_qp_num: peer.qp.qp_num,
                length: 1,
                ah: self.ah,
                qkey: QKEY,
                ..Default::default()
            },
            data: zerocopy::transmute!([buffer(first), buffer(self.key)]),
        }
    }

    pub(crate) fn buffer(&self) -> abi::ReceiveDescriptor {
        abi::ReceiveDescriptor {
            length: 4096,
            lkey_ctrl: self.key | abi::IO_RX_DESC_FIRST_MASK | abi::IO_RX_DESC_LAST_MASK,
            ..Default::default()
        }
    }
}
