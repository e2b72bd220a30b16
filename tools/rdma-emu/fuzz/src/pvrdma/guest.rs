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
    self, DEPTH, DOORBELL_BAR, Driver, MAC, OPTIONS, Pages, QKEY, Qp, Queue, REGISTER_BAR, Ring,
};
use crate::input::Input;
use crate::wire::Wire;
use crate::{GUARD, RUNS_PER_ACTION, Reach};

const RUNS_TO_FALL_IDLE: usize = 1000;

pub(crate) struct Guest {
    pub(crate) driver: Driver,
    pub(crate) wire: Wire,
    pub(crate) now: Instant,
    pub(crate) reach: Reach,
    /// RC, UC, UD, and RC with the SRQ. Each is connected to itself.
    pub(crate) qps: [Qp; 4],
    pub(crate) srq: Queue,
    /// Pages that nothing uses yet.
    pub(crate) spare: Pages,
    fast_key: u32,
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
        let features = Features::all() - Features::from_bits_truncate(input.any::<u16>().into());
        let mut driver = Driver::start(options, features | Features::UC | Features::KERNEL_SRQ);
        if as_user {
            driver.become_user(1);
        }
        let guard = driver.pages(0).directory;
        driver.store(guard, &GUARD);

        let srq = driver.create_srq();
        let qps = [(QPT_RC, 0), (QPT_UC, 0), (QPT_UD, 0), (QPT_RC, 1)].map(|(kind, is_srq)| {
            let adjust = |qp: &mut CreateQp| {
                (qp.is_srq, qp.srq_handle, qp.max_send_sge) = (is_srq, srq.handle, 3);
            };
            driver.create_qp(kind, adjust).unwrap()
        });
        let mut guest = Self {
            fast_key: driver.create_fast_mr(4).unwrap_or(0),
            spare: driver.pages(8),
            command_slot: driver.load::<SharedRegion>(0).cmd_slot_dma,
            driver,
            wire: Wire::new(|frame| Packet::decode(frame).is_ok()),
            now: Instant::now(),
            reach: Reach::default(),
            qps,
            srq,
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
        self.driver.read(REG_ERR) == 0
    }

    /// Returns the command that moves `qp` to `state`, with all that a connection to itself needs.
    pub(crate) fn modification(qp: Qp, state: u32) -> ModifyQp {
        let grh = GlobalRoute {
            dgid: driver::gid(2 * (qp.number as usize % 2)),
            sgid_index: 2 * (qp.number % 2) as u8,
            ..Default::default()
        };
        let attrs = QpAttr {
            qp_state: state,
            path_mtu: [Mtu::Bytes256, Mtu::Bytes1024][qp.number as usize % 2] as u32,
            qkey: QKEY,
            dest_qp_num: qp.number,
            qp_access_flags: 0xf,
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
            let command = Self::modification(qp, state as u32);
            self.command(CMD_MODIFY_QP, command.as_bytes());
        }
    }

    /// Adds an entry, which ends with an SGE, unless the ring's index has been damaged.
    fn push<const WORDS: usize>(&self, ring: Ring, head: [u64; WORDS], last: Sge) {
        if self.driver.load::<u32>(ring.indices) < 2 * DEPTH {
            self.driver.push(ring, head, last);
        }
    }

    /// Posts a valid send request of the input's choice, after `damage` has had its way with it.
    pub(crate) fn post_send(
        &mut self,
        input: &mut Input<'_>,
        damage: fn(&mut Input<'_>, &mut [u8]),
    ) {
        let (index, buffer) = (input.below(self.qps.len()), self.driver.buffer);
        let (qp, key) = (self.qps[index], input.pick(&[buffer.lkey, self.fast_key]));
        let (remote_addr, opcode) = (buffer.addr + PAGE_SIZE, input.below(12) as u32);
        let mut length = input.pick(&[1, 0, 8, 700, 1024, 1365]);
        let mut wqe = match opcode {
            _ if index == 2 => driver::datagram(qp, input.below(4) as u8, |_| {}),
            WR_ATOMIC_CMP_AND_SWP | WR_ATOMIC_FETCH_AND_ADD => {
                length = 8;
                let atomic = AtomicOperands {
                    remote_addr,
                    rkey: key,
                    ..Default::default()
                };
                driver::wqe(opcode, atomic)
            }
            WR_FAST_REG_MR => {
                let registration = FastRegOperands {
                    iova_start: buffer.addr,
                    pl_pdir_dma: self.spare.directory,
                    page_shift: PAGE_SIZE.ilog2(),
                    page_list_len: 2,
                    length: 2 * PAGE_SIZE as u32,
                    access_flags: 0xf,
                    rkey: key,
                    reserved: 0,
                };
                driver::wqe(opcode, registration)
            }
            _ => driver::wqe(opcode, [remote_addr, key.into()]),
        };
        (wqe.num_sge, wqe.ex) = (input.pick(&[1, 3]), key);
        wqe.send_flags ^= input.below(8) as u32;

        let sges = [Sge { length, ..buffer }; 3];
        let mut bytes = [wqe.as_bytes(), sges.as_bytes()].concat();
        damage(input, &mut bytes);
        let mut entry = Input(&bytes);
        self.push::<14>(qp.send, entry.any(), entry.any());
        self.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    }

    /// Posts a receive request to each queue, after `damage` has had its way with it.
    pub(crate) fn post_receives(
        &mut self,
        input: &mut Input<'_>,
        damage: fn(&mut Input<'_>, &mut [u8]),
    ) {
        let [rc, uc, ud, _] = self.qps.map(|qp| qp.receive);
        let mut sge = Sge {
            length: input.pick(&[2 * PAGE_SIZE as u32, 1030]),
            ..self.driver.buffer
        };
        // The ID, and one SGE.
        let mut header = [2u64, 1];
        damage(input, header.as_mut_bytes());
        damage(input, sge.as_mut_bytes());
        for ring in [rc, uc, ud, self.srq.ring] {
            self.push(ring, header, sge);
        }
    }

    /// Consumes the completions and counts them, if the CQ's indices are intact.
    pub(crate) fn poll(&mut self) {
        let ring = self.driver.cq.ring;
        let indices: [u32; 2] = self.driver.load(ring.indices);
        if indices.iter().all(|&index| index < 128) {
            for cqe in self.driver.drain::<Cqe>(ring) {
                self.reach.count(cqe.status == 0);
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

/// Does no damage.
pub(crate) fn intact(_: &mut Input<'_>, _: &mut [u8]) {}

/// Does the damage that the input asks for.
pub(crate) fn damaged(input: &mut Input<'_>, bytes: &mut [u8]) {
    input.damage(bytes);
}
