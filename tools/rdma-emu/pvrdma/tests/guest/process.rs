// SPDX-License-Identifier: GPL-2.0

//! What the driver does for a process that knows the extensions.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::MULTICAST_QPN;

use super::driver::*;

/// What fits an entry of 128 bytes.
pub(crate) const INLINE_ROOM: u32 = 48;

/// The part of [`Driver`] that belongs to one process.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) context: u32,
    pub(crate) pd: u32,
    pub(crate) cq: Queue,
    pub(crate) buffer: Sge,
}

/// Returns the GID of an IPv4 group.
pub(crate) fn group(number: u16) -> [u8; 16] {
    (0xffff_ef01_0000 + u128::from(number)).to_be_bytes()
}

pub(crate) fn to_group(number: u16) -> SendWqe {
    let [high, low] = number.to_be_bytes();
    let av = AddressVector {
        dgid: group(number),
        dmac: [1, 0, 0x5e, 1, high, low],
        ..Default::default()
    };
    wqe(
        WR_SEND,
        DatagramOperands {
            remote_qpn: MULTICAST_QPN,
            remote_qkey: QKEY,
            av,
        },
    )
}

pub(crate) fn extend(qp: &mut CreateQp) {
    (qp.reserved[0], qp.max_inline_data) = (QP_EXTENDED, INLINE_ROOM);
}

impl Driver {
    pub(crate) fn with_process() -> Self {
        let mut driver = Self::new();
        driver.start_process(1);
        driver
    }

    /// Carries on as a new process with an extended CQ.
    pub(crate) fn start_process(&mut self, page: u64) -> Process {
        self.become_user(page);
        self.cq = self.create_cq(64, [0, CQ_EXTENDED]).unwrap();
        Process {
            context: self.context,
            pd: self.pd,
            cq: self.cq,
            buffer: self.buffer,
        }
    }

    pub(crate) fn resume(&mut self, it: Process) {
        (self.context, self.pd, self.cq, self.buffer) = (it.context, it.pd, it.cq, it.buffer);
    }

    pub(crate) fn open_extended(&mut self, qp_type: u8) -> Qp {
        let qp = self.create_qp(qp_type, extend).unwrap();
        self.connect(qp)
    }

    /// Returns two extended RC QPs that are connected to each other.
    pub(crate) fn open_pair(&mut self) -> [Qp; 2] {
        let [a, b] = [(); 2].map(|()| self.create_qp(QPT_RC, extend).unwrap());
        [self.connect_to(a, b), self.connect_to(b, a)]
    }

    /// Polls, and returns each status.
    pub(crate) fn statuses(&self) -> Vec<u32> {
        self.poll().iter().map(|cqe| cqe.base.status).collect()
    }

    /// Posts `request` on a new connection, and returns its status.
    pub(crate) fn attempt(&mut self, request: SendWqe) -> u32 {
        let [qp, _] = self.open_pair();
        self.post(qp, request);
        let [status] = self.statuses()[..] else {
            panic!("there is not one completion")
        };
        status
    }

    pub(crate) fn create_window(&mut self, flags: u32) -> Result<u32, u32> {
        self.create_mr(CreateMr {
            flags,
            ..Default::default()
        })
    }

    /// Returns what opens the buffer's second page under `key`.
    pub(crate) fn binding(&self, key: u32) -> BindOperands {
        BindOperands {
            address: self.buffer.addr + PAGE,
            length: PAGE,
            key,
            region_key: self.buffer.lkey,
            access_flags: 0xe | ACCESS_FLUSH_GLOBAL,
            reserved: 0,
        }
    }

    /// Creates an XRC domain as the driver does.
    pub(crate) fn create_domain(&mut self) -> u32 {
        self.command(CMD_CREATE_PD, 0u32).unwrap()
    }

    pub(crate) fn xrc_srq_command(&self, domain_handle: u32, pages: Pages) -> CreateXrcSrq {
        let base = CreateSrq {
            srq_type: SRQT_XRC,
            ..self.srq_command(pages)
        };
        CreateXrcSrq {
            base,
            domain_handle,
            cq_handle: self.cq.handle,
        }
    }

    pub(crate) fn create_xrc_srq(&mut self, domain: u32) -> Result<Queue, u32> {
        let pages = self.pages(2);
        let handle = self.command(CMD_CREATE_SRQ, self.xrc_srq_command(domain, pages))?;
        Ok(Queue {
            handle,
            ring: Ring::new(pages, DEPTH, 32),
        })
    }

    /// Returns an initiator of the process and a target of `domain`, connected to each other.
    pub(crate) fn open_xrc(&mut self, domain: u32) -> [Qp; 2] {
        let initiator = self.create_qp(QPT_XRC_INI, extend).unwrap();
        let bare = |qp: &mut CreateQp| {
            *qp = CreateQp {
                pd_handle: domain,
                qp_type: QPT_XRC_TGT,
                ..Default::default()
            }
        };
        let target = self.create_qp(QPT_XRC_TGT, bare).unwrap();
        [
            self.connect_to(initiator, target),
            self.connect_to(target, initiator),
        ]
    }

    /// Attaches or detaches. The two commands have one layout.
    pub(crate) fn membership(&mut self, cmd: u32, qp: Qp, gid: [u8; 16]) -> Result<(), u32> {
        self.command(
            cmd,
            AttachGroup {
                qp_handle: qp.handle,
                reserved: 0,
                gid,
            },
        )
    }

    /// Returns the command that moves a CQ or an SRQ to new pages, and the queue as it is then.
    pub(crate) fn prepare_move(&mut self, queue: Queue, depth: u32) -> (MoveCq, Queue) {
        let (handle, stride) = (queue.handle, queue.ring.stride);
        let count = 1 + (u64::from(depth) * stride).div_ceil(PAGE);
        let pages = self.pages(count);
        let command = MoveCq {
            pdir_dma: pages.directory,
            handle,
            depth,
            nchunks: count as u32,
            reserved: 0,
        };
        (
            command,
            Queue {
                handle,
                ring: Ring::new(pages, depth, stride),
            },
        )
    }

    pub(crate) fn move_queue(&mut self, cmd: u32, queue: Queue, depth: u32) -> Result<Queue, u32> {
        let (command, moved) = self.prepare_move(queue, depth);
        self.command(cmd, command).map(|()| moved)
    }
}
