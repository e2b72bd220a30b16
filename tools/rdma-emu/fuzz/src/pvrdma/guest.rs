// SPDX-License-Identifier: GPL-2.0

//! A device with live objects, in simulated time. Once it is set up, nothing here assumes that the
//! device agrees to anything.

use std::time::{Duration, Instant};

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_pci::Function;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::{Features, Options};
use rdma_emu_transport::wire::{Packet, Version};
use rdma_emu_transport::{Mtu, State};
use zerocopy::IntoBytes;

use super::driver::{
    self, DOORBELL_BAR, Driver, MAC, OPTIONS, Pages, QKEY, Qp, Queue, REGISTER_BAR,
};
use super::process::{extend, group};
use super::requests::{FOR_GROUP, INLINE, THROUGH_WINDOW};
use crate::input::Input;
use crate::wire::Wire;
use crate::{GUARD, RUNS_PER_ACTION, Reach};

const RUNS_TO_FALL_IDLE: usize = 1000;

// Places in `Guest::qps`.
pub(crate) const UD: usize = 2;
pub(crate) const INITIATOR: usize = 4;
pub(crate) const TARGET: usize = 5;

/// The group that the UD QP is in at first.
pub(crate) const GROUP: u16 = 0;

pub(crate) struct Guest {
    pub(crate) driver: Driver,
    pub(crate) wire: Wire,
    pub(crate) now: Instant,
    pub(crate) reach: Reach,
    /// RC, UC, UD, and RC with an SRQ, each connected to itself, and then both ends of XRC.
    pub(crate) qps: [Qp; 6],
    /// The one of that RC QP, and the one for XRC.
    pub(crate) srqs: [Queue; 2],
    /// The XRC domain.
    pub(crate) domain: u32,
    /// Pages that nothing uses yet.
    pub(crate) spare: Pages,
    pub(crate) fast_key: u32,
    /// One of each type.
    pub(crate) window_keys: [u32; 2],
    /// Of the page after the buffer, which no key covers.
    guard: u64,
    command_slot: u64,
}

impl Guest {
    /// Sets a device up. The objects are a process's if `as_user`, and otherwise the kernel's.
    pub(crate) fn new(input: &mut Input<'_>, as_user: bool) -> Self {
        let (version, roce) =
            input.pick(&[(20, Version::V2), (19, Version::V2), (17, Version::V1)]);
        let options = Options {
            version,
            roce,
            ..OPTIONS
        };
        let withheld = input.any::<u16>() & input.any::<u16>();
        let needed = Features::UC | Features::KERNEL_SRQ | Features::XRC;
        let features = (Features::all() - Features::from_bits_truncate(withheld.into())) | needed;
        let mut driver = Driver::probe_under(options, input.oversight()).activate(features);
        if as_user {
            driver.become_user(1);
        }
        let guard = driver.pages(0).directory;
        driver.store(guard, &GUARD);

        let is_extended = features.contains(Features::USER_QUEUES) && input.below(4) != 0;
        if is_extended {
            driver.cq = driver
                .create_cq(64, [128, CQ_EXTENDED | CQ_TIMESTAMPS])
                .unwrap();
        }
        let domain = driver.create_domain();
        let srqs = [driver.create_srq(), driver.create_xrc_srq(domain).unwrap()];
        let flags = input.pick(&[0, QP_BLOCK_OWN_MULTICAST]);
        let kinds = [
            (QPT_RC, 0),
            (QPT_UC, 0),
            (QPT_UD, 0),
            (QPT_RC, 1),
            (QPT_XRC_INI, 0),
            (QPT_XRC_TGT, 0),
        ];
        let qps = kinds.map(|(kind, is_srq)| {
            let adjust = |qp: &mut CreateQp| {
                (qp.is_srq, qp.srq_handle, qp.max_send_sge) = (is_srq, srqs[0].handle, 3);
                if is_extended {
                    extend(qp);
                }
                qp.reserved[0] |= flags;
                if kind == QPT_XRC_TGT {
                    qp.pd_handle = domain;
                }
            };
            driver.create_qp(kind, adjust).unwrap()
        });
        let joined = driver.membership(CMD_ATTACH_GROUP, qps[UD], group(GROUP));
        assert_eq!(joined.is_ok(), features.contains(Features::MULTICAST));
        let windows = [MR_FLAG_WINDOW_1, MR_FLAG_WINDOW_2].map(|flags| driver.create_window(flags));
        let mut guest = Self {
            window_keys: windows.map(|key| key.unwrap_or(0)),
            fast_key: driver.create_fast_mr(4).unwrap_or(0),
            spare: driver.pages(8),
            command_slot: driver.load::<SharedRegion>(0).cmd_slot_dma,
            driver,
            wire: Wire::new(|frame| Packet::decode(frame).is_ok()),
            now: Instant::now(),
            reach: Reach::default(),
            qps,
            srqs,
            domain,
            guard,
        };
        qps.into_iter().for_each(|qp| guest.reconnect(qp));
        guest
    }

    pub(crate) fn run(&mut self) {
        let Driver { device, bus, .. } = &mut self.driver;
        for _ in 0..RUNS_PER_ACTION {
            device.run(bus, &mut self.wire, self.now);
            if !device.has_work(&self.wire) {
                break;
            }
        }
    }

    /// Skips to the device's next timer.
    pub(crate) fn wait(&mut self) {
        self.now = self
            .now
            .max(self.driver.device.deadline().unwrap_or(self.now));
        self.run();
    }

    /// Has the device look at its rings unasked, and with `last` ask for doorbells again.
    pub(crate) fn watch(&mut self, last: bool) {
        let Driver { device, bus, .. } = &mut self.driver;
        match last {
            true => device.stop_watching(bus),
            false => device.watch(bus),
        };
        self.run();
    }

    pub(crate) fn write(&mut self, bar: usize, offset: usize, value: u32) {
        let Driver { device, bus, .. } = &mut self.driver;
        device.write(bus, bar, offset as u64, value);
        self.run();
    }

    pub(crate) fn doorbell(&mut self, offset: usize, value: u32) {
        let page = self.driver.context as usize * PAGE_SIZE as usize;
        self.write(DOORBELL_BAR, page + offset, value);
    }

    /// Returns whether the error register is clear afterwards.
    pub(crate) fn command(&mut self, cmd: u32, body: &[u8]) -> bool {
        let header = CommandHeader {
            cmd,
            ..Default::default()
        };
        let command = [header.as_bytes(), body].concat();
        self.driver.store(self.command_slot, &command[..]);
        self.write(REGISTER_BAR, REG_REQUEST, 0);
        let accepted = self.driver.read(REG_ERR) == 0;
        if accepted {
            self.reach.note("command", cmd);
        }
        accepted
    }

    /// Writes a note for the sanitizer, often about an object that exists.
    pub(crate) fn note(&mut self, input: &mut Input<'_>) {
        let qp = input.pick(&self.qps).handle;
        let objects = [
            qp,
            self.srqs[0].handle,
            self.driver.cq.handle,
            self.driver.buffer.lkey,
        ];
        for _ in 0..input.pick(&[2, 3, 1, 0, 9]) {
            let word = if input.flag() {
                input.pick(&objects)
            } else {
                input.number() as u32
            };
            self.doorbell(UAR_NOTE_WORD_OFFSET, word);
        }
        self.doorbell(UAR_NOTE_END_OFFSET, input.below(12) as u32);
    }

    /// Moves the CQ or an SRQ, as a process can.
    pub(crate) fn move_queue(&mut self, input: &mut Input<'_>) {
        let (srq, depth) = (
            input.pick(&[None, Some(0), Some(1)]),
            input.pick(&[2, 8, 64]),
        );
        let (cmd, queue) = srq.map_or((CMD_MOVE_CQ, self.driver.cq), |it| {
            (CMD_MOVE_SRQ, self.srqs[it])
        });
        let (command, moved) = self.driver.prepare_move(queue, depth);
        if self.command(cmd, command.as_bytes()) {
            *srq.map_or(&mut self.driver.cq, |it| &mut self.srqs[it]) = moved;
        }
    }

    /// Returns the command that moves `qp` to `state`, with all that its connection needs.
    pub(crate) fn modification(&self, qp: Qp, state: u32) -> ModifyQp {
        let peer = match [INITIATOR, TARGET].map(|end| self.qps[end].number) {
            [own, peer] | [peer, own] if own == qp.number => peer,
            _ => qp.number,
        };
        let variant = qp.number.min(peer) as usize % 2;
        let grh = GlobalRoute {
            dgid: driver::gid(2 * variant),
            sgid_index: 2 * variant as u8,
            ..Default::default()
        };
        let attrs = QpAttr {
            qp_state: state,
            path_mtu: [Mtu::Bytes256, Mtu::Bytes1024][variant] as u32,
            qkey: QKEY,
            dest_qp_num: peer,
            qp_access_flags: 0xf | ACCESS_FLUSH_GLOBAL,
            rq_psn: 0xff_fffc,
            sq_psn: 0xff_fffc,
            max_rd_atomic: 2,
            max_dest_rd_atomic: 2,
            timeout: 14,
            retry_cnt: 2,
            rnr_retry: 2,
            en_sqd_async_notify: 1,
            ah_attr: AhAttr {
                grh,
                dmac: MAC,
                ..Default::default()
            },
            ..Default::default()
        };
        let everything = (QP_DEST_QPN << 1) - 1;
        ModifyQp {
            qp_handle: qp.handle,
            attr_mask: match state == State::Init as u32 {
                true => everything & !(QP_ALT_PATH | QP_CAP | QP_PORT),
                false => QP_STATE,
            },
            attrs,
        }
    }

    pub(crate) fn reconnect(&mut self, qp: Qp) {
        use State::*;
        for state in [Reset, Init, ReadyToReceive, ReadyToSend] {
            if state == Init {
                self.driver.store(qp.send.indices, &[0u32; 4]);
            }
            let command = self.modification(qp, state as u32);
            self.command(CMD_MODIFY_QP, command.as_bytes());
        }
    }

    /// Consumes the completions and counts them, if the CQ's indices are intact.
    pub(crate) fn poll(&mut self) {
        let ring = self.driver.cq.ring;
        let indices: [u32; 2] = self.driver.load(ring.indices);
        if indices.iter().all(|&index| index < 2 * ring.depth) {
            for cqe in self.driver.drain::<Cqe>(ring) {
                self.reach.count(cqe.status == WC_SUCCESS);
                if cqe.status == WC_SUCCESS {
                    self.note_success(&cqe);
                }
            }
        }
    }

    fn note_success(&mut self, cqe: &Cqe) {
        let is_xrc = self.qps[INITIATOR..]
            .iter()
            .any(|qp| qp.handle == cqe.qp as u32);
        self.reach
            .note(if is_xrc { "xrc" } else { "completion" }, cqe.opcode);
        for (id, kind) in [
            (INLINE, "inline"),
            (THROUGH_WINDOW, "window"),
            (FOR_GROUP, "group"),
        ] {
            if cqe.wr_id == id && cqe.byte_len > 0 {
                self.reach.note(kind, cqe.opcode);
            }
        }
    }

    /// Checks what must hold if only a process or the wire has misbehaved: the device has kept to
    /// the memory that was registered, and does not stay busy for ever.
    pub(crate) fn finish(mut self) -> Reach {
        self.wire.congested = false;
        let idle = (0..RUNS_TO_FALL_IDLE).any(|_| {
            self.now += Duration::from_micros(100);
            self.run();
            !self.driver.device.has_work(&self.wire)
        });
        assert!(idle, "the device never falls idle");
        let guard: [u8; GUARD.len()] = self.driver.load(self.guard);
        assert!(guard == GUARD, "the device wrote beyond the region");
        self.poll();
        self.reach
    }
}
