// SPDX-License-Identifier: GPL-2.0

//! The EFA device: its registers, commands, rings and frames, in one target.

#[allow(dead_code, reason = "the device's own tests use the rest")]
#[path = "../../efa/tests/guest/driver.rs"]
mod driver;

use rdma_emu_efa::abi::*;
use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_pci::Function;
use rdma_emu_srd::gid_of;
use rdma_emu_srd::wire::Packet;
use zerocopy::IntoBytes;

use crate::input::{Input, bytes_of};
use crate::wire::Wire;
use crate::{GUARD, RUNS_PER_ACTION, Reach};
use driver::{ARM_CQ, DOORBELL_BAR, Driver, MAC, Process, REGISTER_BAR};

const CRC_SIZE: usize = 4;
const HEADER_SIZE: usize = 70;

struct Guest {
    driver: Driver,
    wire: Wire,
    processes: [Process; 2],
    /// How many sends and receives each process has posted.
    posted: [[u16; 2]; 2],
    /// A page that nothing uses yet.
    spare: u64,
}

impl Guest {
    fn run(&mut self) {
        let driver = &mut self.driver;
        for _ in 0..RUNS_PER_ACTION {
            let Driver { device, bus, .. } = driver;
            device.run(bus, &mut self.wire, driver.now);
            if !device.has_work(&self.wire) {
                break;
            }
        }
    }

    fn write(&mut self, bar: usize, offset: u32, value: u32) {
        let Driver { device, bus, .. } = &mut self.driver;
        device.write(bus, bar, offset.into(), value);
        self.run();
    }

    /// Returns a body that the device may well accept for `opcode`.
    fn plausible(&self, input: &mut Input<'_>, opcode: u8) -> Vec<u8> {
        let (process, small) = (input.pick(&self.processes), input.below(8) as u8);
        match opcode {
            ADMIN_CREATE_QP => bytes_of(process.qp_command),
            ADMIN_MODIFY_QP => bytes_of(driver::transition(process.qp.qp_handle, small.into())),
            ADMIN_CREATE_AH => bytes_of(CreateAh {
                dest_addr: gid_of(MAC).octets(),
                pd: process.pd,
                reserved: 0,
            }),
            ADMIN_DESTROY_AH => bytes_of([process.ah, process.pd]),
            ADMIN_REG_MR => {
                let mut region = driver::region(process.pd, self.spare);
                if input.flag() {
                    // A control buffer: its length, and its address.
                    region.pbl[0] = (PAGE_SIZE | (self.spare << 32)).into();
                    region.pbl[1] = 0.into();
                }
                bytes_of(region)
            }
            ADMIN_DEREG_MR => bytes_of(process.key),
            ADMIN_CREATE_CQ => bytes_of(driver::cq_command(process.uar, self.spare)),
            ADMIN_CREATE_EQ => bytes_of(driver::eq_command(4, self.spare)),
            // These follow a control buffer.
            ADMIN_GET_FEATURE | ADMIN_SET_FEATURE => {
                bytes_of([0, 0, 0, u32::from(small) << 8, 0, 0])
            }
            ADMIN_GET_STATS => bytes_of([0, 0, 0, u32::from(small)]),
            _ => bytes_of(u32::from(small)),
        }
    }

    /// Returns whether the command succeeded.
    fn command(&mut self, input: &mut Input<'_>) -> bool {
        let opcode = input.below(21) as u8;
        let mut body = self.plausible(input, opcode);
        input.damage(&mut body);
        let response = self.driver.submit(opcode, input.pick(&[0, 0, 2, 6]), &body);
        response.is_some_and(|response| response.acq_common_descriptor.status == ADMIN_SUCCESS)
    }

    fn post(&mut self, input: &mut Input<'_>) {
        let own = input.below(2);
        let (process, [sends, receives]) = (self.processes[own], &mut self.posted[own]);
        if input.below(3) == 0 {
            let mut buffer = process.buffer();
            input.damage(buffer.as_mut_bytes());
            self.driver.post_receive(&process, *receives, buffer);
            *receives += 1;
            return;
        }
        let opcode = input.pick(&[IO_SEND, IO_RDMA_READ, IO_RDMA_WRITE]);
        let mut wqe = process.request(opcode, &input.pick(&self.processes));
        input.damage(wqe.as_mut_bytes());
        self.driver.put_send(&process, *sends, wqe);
        *sends += 1;
        let count = u32::from(*sends);
        self.write(DOORBELL_BAR, process.qp.sq_db_offset, count);
    }

    /// Hands one of the device's own frames back to it, perhaps changed.
    fn echo(&mut self, input: &mut Input<'_>) {
        let Some(mut frame) = self.wire.take(input) else {
            return;
        };
        frame.truncate(frame.len() - CRC_SIZE);
        for _ in 0..input.pick(&[0, 0, 1, 2]) {
            frame[input.below(HEADER_SIZE)] ^= input.any::<u8>();
        }
        if input.below(8) == 0 {
            frame.resize(input.below(2 * HEADER_SIZE), 0);
        }
        frame.extend(crc32fast::hash(&frame).to_be_bytes());
        let (
            Driver {
                device, bus, now, ..
            },
            wire,
        ) = (&mut self.driver, &mut self.wire);
        device.receive(bus, wire, *now, &frame);
        self.run();
    }
}

pub(crate) fn run(bytes: &[u8]) -> Reach {
    let input = &mut Input(bytes);
    let mut driver = Driver::under(
        input.pick(&[1, 2, 3]),
        rdma_emu_efa::Profile::DEFAULT,
        input.oversight(),
    );
    let (_, event_queue) = driver.event_queue(4);
    let first = driver.process(Some(event_queue));
    let guard = driver.page();
    driver.put(guard, GUARD);
    let mut guest = Guest {
        processes: [first, driver.process(None)],
        posted: Default::default(),
        spare: driver.page(),
        wire: Wire::new(|frame| Packet::decode(frame).is_some()),
        driver,
    };
    guest.wire.carries_loopback = input.flag();

    // Only the guest's kernel reaches the registers and the commands.
    let (as_kernel, mut reach) = (input.flag(), Reach::default());
    while !input.is_empty() {
        match input.below(16) {
            0 if as_kernel => {
                let offset = 4 * input.below(REGS_EQ_DB_OFF / 4 + 2) as u32;
                guest.driver.device.read(REGISTER_BAR, offset.into());
                guest.write(REGISTER_BAR, offset, input.number() as u32);
            }
            1..=5 if as_kernel => reach.count(guest.command(input)),
            6 => {
                let Process { qp, cq, .. } = input.pick(&guest.processes);
                let offset = input.pick(&[qp.sq_db_offset, qp.rq_db_offset, cq.db_offset]);
                let value = input.number() as u32 | input.pick(&[0, ARM_CQ]);
                guest.write(DOORBELL_BAR, offset ^ input.pick(&[0, 0, 4]), value);
            }
            7 => {
                let Driver { device, now, .. } = &mut guest.driver;
                *now = (*now).max(device.deadline().unwrap_or(*now));
                guest.write(REGISTER_BAR, REGS_EQ_DB_OFF as u32, REGS_EQ_DB_ARM_MASK);
            }
            8..=11 => guest.post(input),
            _ => guest.echo(input),
        }
    }
    let intact = guest.driver.get::<[u8; GUARD.len()]>(guard) == GUARD;
    assert!(
        as_kernel || intact,
        "the device wrote to a page that is not its own"
    );
    reach
}
