// SPDX-License-Identifier: GPL-2.0

//! Damaged commands and page directories from the guest's kernel, between bursts of traffic.

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_pvrdma::abi::*;
use zerocopy::IntoBytes;

use super::driver::{self, DEPTH, UAR_PFN};
use super::guest::{Guest, intact};
use crate::Reach;
use crate::input::{Input, bytes_of};

/// Returns a body that the device may well accept for `command`.
fn plausible(guest: &Guest, input: &mut Input<'_>, command: u32) -> Vec<u8> {
    let (pdir_dma, handle) = (guest.spare.directory, input.below(6) as u32);
    let attrs = SrqAttr {
        max_wr: DEPTH,
        max_sge: 1,
        srq_limit: handle,
        reserved: 0,
    };
    match command {
        CMD_QUERY_PORT | CMD_QUERY_PKEY => bytes_of([1u8, 0]),
        CMD_CREATE_UC => bytes_of(UAR_PFN + u64::from(handle)),
        CMD_CREATE_BIND => bytes_of(LinkBind {
            base: CreateBind {
                index: handle,
                vlan: input.pick(&[NO_VLAN, 10]),
                new_gid: driver::gid(input.below(4)),
                gid_type: GID_TYPE_FLAG_ROCE_V2,
                ..Default::default()
            },
            ..Default::default()
        }),
        CMD_CREATE_MR => bytes_of(CreateMr {
            start: guest.driver.buffer.addr,
            length: 2 * PAGE_SIZE,
            pdir_dma,
            pd_handle: handle % 2,
            access_flags: input.pick(&[0xf, 1]),
            flags: input.pick(&[0, MR_FLAG_DMA, MR_FLAG_FRMR]),
            nchunks: 2,
        }),
        CMD_CREATE_CQ => bytes_of(CreateCq {
            pdir_dma,
            ctx_handle: handle % 2,
            cqe: DEPTH,
            nchunks: 8,
            reserved: input.pick(&[[0, 0], [128, 1], [0, 0x100]]),
        }),
        CMD_CREATE_SRQ => bytes_of(CreateSrq {
            pdir_dma,
            nchunks: 8,
            attrs,
            ..Default::default()
        }),
        CMD_MODIFY_SRQ => bytes_of(ModifySrq {
            srq_handle: 0,
            attr_mask: SRQ_LIMIT,
            attrs,
        }),
        CMD_CREATE_QP => {
            let kind = input.pick(&[QPT_RC, QPT_UC, QPT_UD, QPT_GSI]);
            bytes_of(guest.driver.qp_command(kind, guest.spare))
        }
        CMD_MODIFY_QP => {
            let state = input.below(7) as u32;
            let mut command = Guest::modification(input.pick(&guest.qps), state);
            command.attr_mask |= 1 << input.below(32);
            bytes_of(command)
        }
        _ => bytes_of(handle),
    }
}

pub(crate) fn run(bytes: &[u8]) -> Reach {
    let input = &mut Input(bytes);
    let as_user = input.flag();
    let mut guest = Guest::new(input, as_user);
    while !input.is_empty() {
        match input.below(11) {
            0 => guest.post_send(input, intact),
            1 => guest.post_receives(input, intact),
            2 => guest.wait(),
            3 => guest.watch(input.flag()),
            4 => {
                // The directory, or its one table.
                let address = guest.spare.directory + input.pick(&[0, PAGE_SIZE]);
                let mut entries: [u64; 4] = guest.driver.load(address);
                input.damage(entries.as_mut_bytes());
                guest.driver.store(address, &entries);
            }
            _ => {
                let command = match input.below(24) as u32 {
                    21 => CMD_QUERY_COUNTERS,
                    22 => input.any(),
                    23 => CMD_MODIFY_QP,
                    command => command,
                };
                let mut body = plausible(&guest, input, command);
                input.damage(&mut body);
                let accepted = guest.command(command, &body);
                guest.reach.count(accepted);
            }
        }
    }
    guest.reach
}
