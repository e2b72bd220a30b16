// SPDX-License-Identifier: GPL-2.0

//! Any access to registers and doorbells, in any order, with any shared region.

use rdma_emu_pci::Function;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::limits::MAX_UAR;
use zerocopy::IntoBytes;

use super::driver::{DOORBELL_BAR, REGISTER_BAR};
use super::guest::Guest;
use super::requests::intact;
use crate::Reach;
use crate::input::Input;

const REGISTERS: usize = 16;

pub(crate) fn run(bytes: &[u8]) -> Reach {
    let input = &mut Input(bytes);
    let mut guest = Guest::new(input, true);
    let shared: SharedRegion = guest.driver.load(0);
    while !input.is_empty() {
        let register = 4 * input.below(REGISTERS);
        match input.below(12) {
            0 => {
                guest.driver.device.read(input.below(6), register as u64);
                let offset = input.below(MAX_UAR as usize) * PAGE_SIZE + register;
                if guest.driver.device.read(DOORBELL_BAR, offset as u64) != 0 {
                    guest.reach.note("doorbell read", register as u32);
                }
            }
            1 | 2 => {
                let value = input.number() as u32 ^ input.pick(&[0, EXT_MAGIC]);
                guest.write(REGISTER_BAR, register, value);
            }
            3 | 4 => {
                let page = (input.number() % u64::from(MAX_UAR)) as usize;
                let value = input.number() as u32 ^ ((input.below(8) as u32) << 29);
                guest.write(DOORBELL_BAR, page * PAGE_SIZE + register % 16, value);
            }
            5 => {
                let mut region = shared;
                let caps = std::mem::offset_of!(SharedRegion, caps);
                input.damage(&mut region.as_mut_bytes()[..caps]);
                guest.driver.store(0, &region);
                for register in [REG_DSRLOW, REG_DSRHIGH, REG_IMR, REG_CTL] {
                    guest.write(REGISTER_BAR, register, 0);
                }
                guest.reach.count(guest.driver.read(REG_ERR) == 0);
            }
            6 => drop(guest.command(input.below(22) as u32, &input.any::<[u8; 4]>())),
            7 => guest.post_send(input, intact),
            8 => guest.driver.bus.memory.set_bus_master(false),
            9 | 10 => guest.note(input),
            _ => guest.wait(),
        }
        // The harness reaches the guest's memory as the device does, so this lasts for one access.
        if input.flag() {
            guest.write(REGISTER_BAR, input.pick(&[REG_REQUEST, REG_CTL]), 0);
        }
        guest.driver.bus.memory.set_bus_master(true);
    }
    guest.reach
}
