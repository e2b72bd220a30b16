// SPDX-License-Identifier: GPL-2.0

//! Just enough of a driver.

use std::net::Ipv6Addr;
use std::time::Instant;

use rdma_emu_faults::Faults;
use rdma_emu_memory::GuestMemory;
use rdma_emu_pci::{Bus, Function};
use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::{FAULT_KINDS, Features, Options, Profile, Pvrdma};
use rdma_emu_sanitizer::Oversight;
use rdma_emu_transport::wire::{Mac, Version};
use rdma_emu_transport::{Counter, Link, Mtu, State};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MAC: [u8; 6] = [0x52, 0x54, 0, 0, 0, 1];
pub(crate) const GIDS: [&str; 4] = [
    "::ffff:192.0.2.1",
    "::ffff:192.0.2.9",
    "2001:db8::1",
    "2001:db8::9",
];
pub(crate) const QKEY: u32 = 0x1111;
pub(crate) const DEPTH: u32 = 8;
pub(crate) const UAR_PFN: u64 = 0xfe000;
pub(crate) const REGISTER_BAR: usize = PCI_RESOURCE_REG as usize;
pub(crate) const DOORBELL_BAR: usize = PCI_RESOURCE_UAR as usize;

pub(crate) const ENOMEM: u32 = 12;
pub(crate) const EFAULT: u32 = 14;
pub(crate) const EBUSY: u32 = 16;
pub(crate) const EINVAL: u32 = 22;
pub(crate) const EOPNOTSUPP: u32 = 95;

pub(crate) const PAGE: u64 = 4096;
const SHARED: u64 = 0;
const COMMAND: u64 = PAGE;
const RESPONSE: u64 = 2 * PAGE;

pub(crate) const OPTIONS: Options = Options {
    mac: Mac(MAC),
    version: 20,
    roce: Version::V2,
    mtu: Mtu::Bytes4096,
    features: Features::all(),
    profile: Profile::Default,
};

pub(crate) fn gid(index: usize) -> [u8; 16] {
    GIDS[index].parse::<Ipv6Addr>().unwrap().octets()
}

#[derive(Default)]
pub(crate) struct Wire(pub(crate) Vec<Vec<u8>>);

impl Link for Wire {
    fn send(&mut self, frame: &[u8]) -> bool {
        self.0.push(frame.to_vec());
        true
    }

    fn is_congested(&self) -> bool {
        false
    }
}

/// Contiguous pages, and the directory that lists them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pages {
    pub(crate) address: u64,
    pub(crate) directory: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Ring {
    /// Of the producer's index. The consumer's follows.
    pub(crate) indices: u64,
    entries: u64,
    pub(crate) depth: u32,
    pub(crate) stride: u64,
}

impl Ring {
    /// The usual layout: the second pair of indices, and entries from the second page.
    pub(crate) fn new(pages: Pages, depth: u32, stride: u64) -> Self {
        Self {
            indices: pages.address + 8,
            entries: pages.address + PAGE,
            depth,
            stride,
        }
    }
}

/// A CQ or an SRQ.
#[derive(Clone, Copy, Default)]
pub(crate) struct Queue {
    pub(crate) handle: u32,
    pub(crate) ring: Ring,
}

#[derive(Clone, Copy)]
pub(crate) struct Qp {
    pub(crate) number: u32,
    pub(crate) handle: u32,
    pub(crate) send: Ring,
    pub(crate) receive: Ring,
}

pub(crate) struct Driver {
    pub(crate) device: Pvrdma,
    pub(crate) faults: Faults,
    pub(crate) bus: Bus,
    pub(crate) wire: Wire,
    pub(crate) events: Ring,
    pub(crate) notifications: Ring,
    /// What new objects belong to, and what requests use.
    pub(crate) context: u32,
    pub(crate) pd: u32,
    pub(crate) cq: Queue,
    pub(crate) buffer: Sge,
    free: u64,
}

impl Driver {
    /// Gets as far as reading the capabilities.
    pub(crate) fn probe(options: Options) -> Self {
        Self::probe_under(options, Oversight::default())
    }

    pub(crate) fn probe_under(options: Options, oversight: Oversight) -> Self {
        let faults = Faults::new(&FAULT_KINDS);
        let mut driver = Self {
            device: Pvrdma::new(options, faults.clone()).under(oversight),
            faults,
            bus: Bus {
                memory: GuestMemory::anonymous(64 << 20).unwrap(),
                ..Bus::default()
            },
            wire: Wire::default(),
            events: Ring::default(),
            notifications: Ring::default(),
            context: 0,
            pd: 0,
            cq: Queue::default(),
            buffer: Sge::default(),
            free: 3 * PAGE,
        };
        let (events, notifications) = (driver.pages(4), driver.pages(4));
        (driver.events, driver.notifications) =
            (Ring::new(events, 512, 8), Ring::new(notifications, 1024, 4));
        let info = |pages: Pages| RingPages {
            num_pages: 4,
            reserved: 0,
            pdir_dma: pages.directory,
        };
        let shared = SharedRegion {
            driver_version: 20,
            cmd_slot_dma: COMMAND,
            resp_slot_dma: RESPONSE,
            async_ring_pages: info(events),
            cq_ring_pages: info(notifications),
            uar_pfn64: UAR_PFN,
            ..Default::default()
        };
        driver.store(SHARED, &shared);
        driver.write(REG_DSRLOW, 0);
        driver.write(REG_DSRHIGH, 0);
        driver
    }

    /// Lists a ring for one more completion `vector`.
    pub(crate) fn offer_ring(&mut self, vector: u64) -> Ring {
        let pages = self.pages(2);
        let info = RingPages {
            num_pages: 2,
            reserved: 0,
            pdir_dma: pages.directory,
        };
        self.store(
            SHARED + NOTIFICATION_RINGS_OFFSET as u64 + (vector - 1) * 16,
            &info,
        );
        Ring::new(pages, 1024, 4)
    }

    /// Activates the device with `features`, and makes GIDs, a PD, a CQ and a buffer.
    pub(crate) fn start(options: Options, features: Features) -> Self {
        Self::probe(options).activate(features)
    }

    pub(crate) fn activate(self, features: Features) -> Self {
        let mut driver = self;
        driver.write(REG_EXT_FEATURES, EXT_MAGIC | features.bits());
        driver.write(REG_IMR, 0);
        driver.write(REG_CTL, DEVICE_CTL_ACTIVATE);
        assert_eq!(driver.read(REG_ERR), 0);
        for index in 0..GIDS.len() {
            driver.bind(index as u32, gid(index)).unwrap();
        }
        driver.furnish();
        driver
    }

    pub(crate) fn new() -> Self {
        Self::start(OPTIONS, Features::all())
    }

    /// Carries on as the process with doorbell page `page`.
    pub(crate) fn become_user(&mut self, page: u64) {
        self.context = self.command(CMD_CREATE_UC, UAR_PFN + page).unwrap();
        self.furnish();
    }

    fn furnish(&mut self) {
        self.pd = self.command(CMD_CREATE_PD, self.context).unwrap();
        self.cq = self.create_cq(64, [0, 0]).unwrap();
        let Pages { address, directory } = self.pages(2);
        let command = CreateMr {
            start: address,
            length: 2 * PAGE,
            pdir_dma: directory,
            access_flags: 0xf | ACCESS_MW_BIND | ACCESS_FLUSH_GLOBAL,
            nchunks: 2,
            ..Default::default()
        };
        self.buffer = Sge {
            addr: address,
            length: 256,
            lkey: self.create_mr(command).unwrap(),
        };
    }

    pub(crate) fn pages(&mut self, count: u64) -> Pages {
        let (directory, tables) = (self.free, count.div_ceil(512));
        let address = directory + (1 + tables) * PAGE;
        self.free = address + count * PAGE;
        let list = |first: u64, count| Vec::from_iter((0..count).map(|index| first + index * PAGE));
        self.store(directory, &list(directory + PAGE, tables)[..]);
        self.store(directory + PAGE, &list(address, count)[..]);
        Pages { address, directory }
    }

    pub(crate) fn load<T: FromBytes + IntoBytes>(&self, address: u64) -> T {
        self.bus.memory.read_value(address).unwrap()
    }

    pub(crate) fn store<T: Immutable + IntoBytes + ?Sized>(&self, address: u64, value: &T) {
        self.bus.memory.write(address, value.as_bytes()).unwrap();
    }

    pub(crate) fn caps(&self) -> DeviceCaps {
        self.load::<SharedRegion>(SHARED).caps
    }

    pub(crate) fn settle(&mut self) {
        self.device
            .run(&mut self.bus, &mut self.wire, Instant::now());
        while self.device.has_work(&self.wire) {
            self.device
                .run(&mut self.bus, &mut self.wire, Instant::now());
        }
    }

    /// Returns whether the device takes `frame` from the wire.
    pub(crate) fn receive(&mut self, frame: &[u8]) -> bool {
        let taken = self
            .device
            .receive(&self.bus, &mut self.wire, Instant::now(), (frame, None));
        self.settle();
        taken
    }

    pub(crate) fn read(&mut self, register: usize) -> u32 {
        self.device.read(REGISTER_BAR, register as u64)
    }

    pub(crate) fn write(&mut self, register: usize, value: u32) {
        self.device
            .write(&mut self.bus, REGISTER_BAR, register as u64, value);
        self.settle();
    }

    pub(crate) fn doorbell(&mut self, offset: usize, value: u32) {
        self.device.write(
            &mut self.bus,
            DOORBELL_BAR,
            u64::from(self.context) * PAGE + offset as u64,
            value,
        );
        self.settle();
    }

    /// Returns the response's body, or the error from either place where it can be.
    pub(crate) fn command<R: FromBytes + IntoBytes>(
        &mut self,
        cmd: u32,
        body: impl Immutable + IntoBytes,
    ) -> Result<R, u32> {
        self.store(RESPONSE, &ResponseHeader::default());
        self.store(
            COMMAND,
            &CommandHeader {
                response: 77,
                cmd,
                reserved: 0,
            },
        );
        self.store(COMMAND + 16, &body);
        self.write(REG_REQUEST, 0);
        let header: ResponseHeader = self.load(RESPONSE);
        match self.read(REG_ERR).max(header.err.into()) {
            0 => {
                assert!(
                    size_of::<R>() == 0
                        || (header.response, header.ack) == (77, cmd | CMD_FIRST_RESP)
                )
            }
            error => return Err(error),
        }
        Ok(self.load(RESPONSE + 16))
    }

    pub(crate) fn bind(&mut self, index: u32, new_gid: [u8; 16]) -> Result<(), u32> {
        let gid_type = self.caps().gid_types;
        self.command(
            CMD_CREATE_BIND,
            LinkBind {
                base: CreateBind {
                    index,
                    new_gid,
                    gid_type,
                    ..Default::default()
                },
                ..Default::default()
            },
        )
    }

    pub(crate) fn counter(&mut self, counter: Counter) -> u64 {
        self.command::<[u64; 1 + MAX_COUNTERS]>(CMD_QUERY_COUNTERS, ())
            .unwrap()[1 + counter as usize]
    }

    pub(crate) fn create_mr(&mut self, command: CreateMr) -> Result<u32, u32> {
        let command = CreateMr {
            pd_handle: self.pd,
            ..command
        };
        self.command(CMD_CREATE_MR, command)
            .map(|response: CreatedMr| response.lkey)
    }

    pub(crate) fn create_fast_mr(&mut self, nchunks: u32) -> Result<u32, u32> {
        self.create_mr(CreateMr {
            flags: MR_FLAG_FRMR,
            nchunks,
            ..Default::default()
        })
    }

    pub(crate) fn create_cq(&mut self, cqe: u32, reserved: [u16; 2]) -> Result<Queue, u32> {
        let stride = u64::from(reserved[0].clamp(64, 128));
        let count = 1 + (u64::from(cqe) * stride).div_ceil(PAGE);
        let pages = self.pages(count);
        let command = CreateCq {
            pdir_dma: pages.directory,
            ctx_handle: self.context,
            cqe,
            nchunks: count as u32,
            reserved,
        };
        let response: CreatedCq = self.command(CMD_CREATE_CQ, command)?;
        Ok(Queue {
            handle: response.cq_handle,
            ring: Ring::new(pages, response.cqe, stride),
        })
    }

    pub(crate) fn create_srq(&mut self) -> Queue {
        self.try_create_srq().unwrap()
    }

    pub(crate) fn srq_command(&self, pages: Pages) -> CreateSrq {
        let attrs = SrqAttr {
            max_wr: DEPTH,
            max_sge: 1,
            ..Default::default()
        };
        CreateSrq {
            pdir_dma: pages.directory,
            pd_handle: self.pd,
            nchunks: 2,
            attrs,
            ..Default::default()
        }
    }

    pub(crate) fn try_create_srq(&mut self) -> Result<Queue, u32> {
        let pages = self.pages(2);
        Ok(Queue {
            handle: self.command(CMD_CREATE_SRQ, self.srq_command(pages))?,
            ring: Ring::new(pages, DEPTH, 32),
        })
    }

    pub(crate) fn qp_command(&self, qp_type: u8, pages: Pages) -> CreateQp {
        CreateQp {
            pdir_dma: pages.directory,
            pd_handle: self.pd,
            send_cq_handle: self.cq.handle,
            recv_cq_handle: self.cq.handle,
            max_send_wr: DEPTH,
            max_recv_wr: DEPTH,
            max_send_sge: 1,
            max_recv_sge: 1,
            total_chunks: 3,
            send_chunks: 1,
            qp_type,
            ..Default::default()
        }
    }

    pub(crate) fn create_qp(
        &mut self,
        qp_type: u8,
        adjust: impl FnOnce(&mut CreateQp),
    ) -> Result<Qp, u32> {
        let pages = self.pages(3);
        let mut command = self.qp_command(qp_type, pages);
        adjust(&mut command);
        let [number, next]: [u32; 2] = self.command(CMD_CREATE_QP, command)?;
        Ok(Qp {
            number,
            handle: if self.read(REG_VERSION) >= 20 {
                next
            } else {
                number
            },
            send: Ring {
                indices: pages.address,
                ..Ring::new(pages, DEPTH, 128)
            },
            receive: Ring {
                entries: pages.address + 2 * PAGE,
                ..Ring::new(pages, DEPTH, 32)
            },
        })
    }

    pub(crate) fn modify(&mut self, qp: Qp, attr_mask: u32, attrs: QpAttr) -> Result<(), u32> {
        self.command(
            CMD_MODIFY_QP,
            ModifyQp {
                qp_handle: qp.handle,
                attr_mask,
                attrs,
            },
        )
    }

    pub(crate) fn set_state(&mut self, qp: Qp, state: State) {
        self.modify(
            qp,
            QP_STATE,
            QpAttr {
                qp_state: state as u32,
                ..Default::default()
            },
        )
        .unwrap();
    }

    pub(crate) fn query(&mut self, qp: Qp) -> QpAttr {
        self.command(CMD_QUERY_QP, qp.handle).unwrap()
    }

    /// Makes a QP ready to send to itself.
    pub(crate) fn connect(&mut self, qp: Qp) -> Qp {
        self.connect_to(qp, qp)
    }

    pub(crate) fn connect_to(&mut self, qp: Qp, peer: Qp) -> Qp {
        let grh = GlobalRoute {
            dgid: gid(0),
            ..Default::default()
        };
        let attrs = QpAttr {
            qp_state: State::Init as u32,
            path_mtu: Mtu::Bytes1024 as u32,
            qkey: QKEY,
            dest_qp_num: peer.number,
            qp_access_flags: 0xf | ACCESS_FLUSH_GLOBAL | ACCESS_FLUSH_PERSISTENT,
            max_rd_atomic: 4,
            max_dest_rd_atomic: 4,
            ah_attr: AhAttr {
                grh,
                dmac: MAC,
                ..Default::default()
            },
            ..Default::default()
        };
        self.modify(
            qp,
            QP_STATE
                | QP_PATH_MTU
                | QP_QKEY
                | QP_DEST_QPN
                | QP_ACCESS_FLAGS
                | QP_AV
                | QP_MAX_QP_RD_ATOMIC
                | QP_MAX_DEST_RD_ATOMIC,
            attrs,
        )
        .unwrap();
        self.set_state(qp, State::ReadyToReceive);
        self.set_state(qp, State::ReadyToSend);
        qp
    }

    pub(crate) fn open(&mut self, qp_type: u8) -> Qp {
        let qp = self.create_qp(qp_type, |_| {}).unwrap();
        self.connect(qp)
    }

    pub(crate) fn push(
        &self,
        ring: Ring,
        header: impl Immutable + IntoBytes,
        body: impl Immutable + IntoBytes,
    ) {
        let index: u32 = self.load(ring.indices);
        let entry = [header.as_bytes(), body.as_bytes()].concat();
        self.store(
            ring.entries + u64::from(index % ring.depth) * ring.stride,
            &entry[..],
        );
        self.store(ring.indices, &((index + 1) % (2 * ring.depth)));
    }

    pub(crate) fn drain<T: FromBytes + IntoBytes>(&self, ring: Ring) -> Vec<T> {
        let ([producer, mut consumer], mut entries): ([u32; 2], _) =
            (self.load(ring.indices), Vec::new());
        while consumer != producer {
            entries.push(self.load(ring.entries + u64::from(consumer % ring.depth) * ring.stride));
            consumer = (consumer + 1) % (2 * ring.depth);
        }
        self.store(ring.indices + 4, &consumer);
        entries
    }

    pub(crate) fn post(&mut self, qp: Qp, wqe: SendWqe) {
        self.push(qp.send, wqe, self.buffer);
        self.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    }

    /// Receives into the buffer's second page. Only a flush would need the doorbell.
    pub(crate) fn post_receive(&self, ring: Ring) {
        let sge = Sge {
            addr: self.buffer.addr + PAGE,
            length: PAGE as u32,
            ..self.buffer
        };
        self.push(
            ring,
            ReceiveWqe {
                wr_id: 2,
                num_sge: 1,
                total_len: 0,
            },
            sge,
        );
    }

    /// Entries of 64 bytes are valid only in `base`.
    pub(crate) fn poll(&self) -> Vec<LargeCqe> {
        self.drain(self.cq.ring)
    }

    /// Polls, and returns each opcode and status.
    pub(crate) fn outcomes(&self) -> Vec<(u32, u32)> {
        self.poll()
            .iter()
            .map(|cqe| (cqe.base.opcode, cqe.base.status))
            .collect()
    }

    pub(crate) fn take_events(&self) -> Vec<[u32; 2]> {
        self.drain(self.events)
    }
}

/// Returns a signalled WQE with one SGE, and `member` in its union.
pub(crate) fn wqe(opcode: u32, member: impl Immutable + IntoBytes) -> SendWqe {
    let mut wqe = SendWqe {
        wr_id: 1,
        num_sge: 1,
        opcode,
        send_flags: SEND_SIGNALED,
        ..Default::default()
    };
    member.write_to_prefix(wqe.wr.as_mut_bytes()).unwrap();
    wqe
}

/// Returns a send from one of the port's GIDs to itself.
pub(crate) fn datagram(
    to: Qp,
    gid_index: u8,
    adjust: impl FnOnce(&mut DatagramOperands),
) -> SendWqe {
    let av = AddressVector {
        gid_index,
        dgid: gid(gid_index.into()),
        dmac: MAC,
        ..Default::default()
    };
    let mut wr = DatagramOperands {
        remote_qpn: to.number,
        remote_qkey: QKEY,
        av,
    };
    adjust(&mut wr);
    wqe(WR_SEND, wr)
}
