// SPDX-License-Identifier: GPL-2.0

//! Valid work requests of every kind, for a target to damage.

use rdma_emu_pvrdma::abi::*;
use zerocopy::IntoBytes;

use super::driver::{self, PAGE, Ring};
use super::guest::{GROUP, Guest, INITIATOR, UD};
use super::process::{INLINE_ROOM, to_group};
use crate::input::Input;

// The IDs of requests whose completions do not otherwise show what they were.
pub(crate) const INLINE: u64 = 0x1d01;
pub(crate) const THROUGH_WINDOW: u64 = 0x1d02;
pub(crate) const FOR_GROUP: u64 = 0x1d03;

type Damage = fn(&mut Input<'_>, &mut [u8]);

/// Does no damage.
pub(crate) fn intact(_: &mut Input<'_>, _: &mut [u8]) {}

/// Does the damage that the input asks for.
pub(crate) fn damaged(input: &mut Input<'_>, bytes: &mut [u8]) {
    input.damage(bytes);
}

impl Guest {
    /// Adds an entry, which ends with an SGE, unless the ring's index has been damaged.
    fn push<const WORDS: usize>(&self, ring: Ring, head: [u64; WORDS], last: Sge) {
        if self.driver.load::<u32>(ring.indices) < 2 * ring.depth {
            self.driver.push(ring, head, last);
        }
    }

    /// Returns a request for a connected QP.
    fn request(&self, input: &mut Input<'_>) -> SendWqe {
        let (buffer, window) = (self.driver.buffer, input.pick(&self.window_keys));
        let rkey = input.pick(&[buffer.lkey, buffer.lkey, self.fast_key, window]);
        let remote_addr = buffer.addr + PAGE;
        let opcode = match input.below(16) as u32 {
            12 => WR_FLUSH,
            13 => WR_ATOMIC_WRITE,
            14.. => WR_BIND_MW,
            opcode => opcode,
        };
        let mut wqe = match opcode {
            WR_ATOMIC_CMP_AND_SWP | WR_ATOMIC_FETCH_AND_ADD => driver::wqe(
                opcode,
                AtomicOperands {
                    remote_addr,
                    rkey,
                    ..Default::default()
                },
            ),
            WR_FAST_REG_MR => {
                let registration = FastRegOperands {
                    iova_start: buffer.addr,
                    pl_pdir_dma: self.spare.directory,
                    page_shift: PAGE.ilog2(),
                    page_list_len: 2,
                    length: 2 * PAGE as u32,
                    access_flags: 0xf,
                    rkey,
                    reserved: 0,
                };
                driver::wqe(opcode, registration)
            }
            WR_BIND_MW => {
                let mut bind = self.driver.binding(window);
                bind.access_flags |= input.pick(&[0, 0, 0, ZERO_BASED]);
                driver::wqe(opcode, bind)
            }
            WR_FLUSH => {
                let flush = FlushOperands {
                    remote_addr,
                    rkey,
                    length: PAGE as u32,
                    placement: FLUSH_GLOBAL,
                    whole_region: input.flag().into(),
                    reserved: [0; 6],
                };
                driver::wqe(opcode, flush)
            }
            _ => driver::wqe(opcode, [remote_addr, rkey.into()]),
        };
        (wqe.ex, wqe.reserved) = (rkey, self.srqs[1].handle);
        if rkey == window {
            wqe.wr_id = THROUGH_WINDOW;
        }
        wqe
    }

    /// Posts a valid send request of the input's choice, after `damage` has had its way with it.
    pub(crate) fn post_send(&mut self, input: &mut Input<'_>, damage: Damage) {
        let index = input.below(INITIATOR + 1);
        let qp = self.qps[index];
        let mut wqe = match index {
            UD if input.below(3) == 0 => SendWqe {
                wr_id: FOR_GROUP,
                ..to_group(GROUP)
            },
            UD => driver::datagram(qp, input.below(4) as u8, |_| {}),
            _ => self.request(input),
        };
        if wqe.wr_id == THROUGH_WINDOW && input.flag() {
            let bind = driver::wqe(WR_BIND_MW, self.driver.binding(wqe.ex));
            self.push::<14>(qp.send, Input(bind.as_bytes()).any(), Sge::default());
        }
        let length = match wqe.opcode {
            WR_ATOMIC_CMP_AND_SWP | WR_ATOMIC_FETCH_AND_ADD => 8,
            _ => input.pick(&[1, 0, 8, 700, 1024, 1365]),
        };
        wqe.num_sge = input.pick(&[1, 3]);
        wqe.send_flags ^= input.below(8) as u32;
        if wqe.opcode <= WR_SEND_WITH_IMM && input.below(4) == 0 {
            (wqe.wr_id, wqe.total_len) = (INLINE, length.min(INLINE_ROOM));
            wqe.send_flags |= SEND_INLINE;
        }

        let sges = [Sge {
            length,
            ..self.driver.buffer
        }; 3];
        let mut bytes = [wqe.as_bytes(), sges.as_bytes()].concat();
        damage(input, &mut bytes);
        let mut entry = Input(&bytes);
        self.push::<14>(qp.send, entry.any(), entry.any());
        self.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    }

    /// Posts a receive request to each queue, after `damage` has had its way with it.
    pub(crate) fn post_receives(&mut self, input: &mut Input<'_>, damage: Damage) {
        let [rc, uc, ud, ..] = self.qps.map(|qp| qp.receive);
        let mut sge = Sge {
            length: input.pick(&[2 * PAGE as u32, 1030]),
            ..self.driver.buffer
        };
        // The ID, and one SGE.
        let mut header = [2u64, 1];
        damage(input, header.as_mut_bytes());
        damage(input, sge.as_mut_bytes());
        for ring in [rc, uc, ud, self.srqs[0].ring, self.srqs[1].ring] {
            self.push(ring, header, sge);
        }
    }
}
