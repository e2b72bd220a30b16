// SPDX-License-Identifier: GPL-2.0

//! Damaged work requests and ring indices, from a process or from the guest's kernel.

use rdma_emu_pvrdma::abi::*;
use zerocopy::IntoBytes;

use super::guest::Guest;
use super::requests::damaged;
use crate::Reach;
use crate::input::Input;

pub(crate) fn run(bytes: &[u8]) -> Reach {
    let input = &mut Input(bytes);
    let as_user = input.flag();
    let mut guest = Guest::new(input, as_user);
    while !input.is_empty() {
        let (qp, driver) = (input.pick(&guest.qps), &guest.driver);
        match input.below(18) {
            0..=5 => guest.post_send(input, damaged),
            6 | 7 => guest.post_receives(input, damaged),
            8 => {
                let own = [
                    qp.send,
                    qp.receive,
                    input.pick(&guest.srqs).ring,
                    driver.cq.ring,
                ];
                let ring =
                    input.pick(&[own, [driver.events, driver.notifications, own[0], own[1]]]);
                let index = input.pick(&ring).indices + input.pick(&[0, 4]);
                driver.store(index, &(input.number() as u32));
                guest.doorbell(UAR_QP_OFFSET, UAR_QP_RECV | qp.handle);
            }
            9 => {
                let arm = input.pick(&[UAR_CQ_ARM, UAR_CQ_ARM_SOL, UAR_CQ_POLL]);
                guest.doorbell(UAR_CQ_OFFSET, arm | driver.cq.handle);
            }
            10 => {
                let command = guest.modification(qp, input.below(7) as u32);
                guest.command(CMD_MODIFY_QP, command.as_bytes());
            }
            11 => {
                let limit = [
                    input.pick(&guest.srqs).handle,
                    SRQ_LIMIT,
                    0,
                    0,
                    input.below(4) as u32,
                ];
                guest.command(CMD_MODIFY_SRQ, limit.as_bytes());
            }
            12 | 13 => guest.reconnect(qp),
            14 => guest.poll(),
            15 => guest.watch(input.flag()),
            16 => guest.move_queue(input),
            _ => guest.wait(),
        }
    }
    // The kernel may have the device write anywhere, even into the rings that keep it busy.
    if as_user { guest.finish() } else { guest.reach }
}
