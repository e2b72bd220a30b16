// SPDX-License-Identifier: GPL-2.0

//! Damaged commands and page directories from the guest's kernel, between bursts of traffic.

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_pvrdma::abi::*;
use zerocopy::IntoBytes;

use super::driver::{self, DEPTH, UAR_PFN};
use super::guest::{Guest, UD};
use super::process::{extend, group};
use super::requests::intact;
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
    let region = CreateMr {
        start: guest.driver.buffer.addr,
        length: 2 * PAGE_SIZE,
        pdir_dma,
        pd_handle: handle % 2,
        access_flags: input.pick(&[0x1f | ACCESS_FLUSH_GLOBAL, 1]),
        flags: 0,
        nchunks: 2,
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
            flags: input.pick(&[
                0,
                MR_FLAG_DMA,
                MR_FLAG_FRMR,
                MR_FLAG_WINDOW_1,
                MR_FLAG_WINDOW_2,
            ]),
            ..region
        }),
        CMD_MODIFY_MR => bytes_of(ModifyMr {
            base: region,
            mr_handle: input.below(6) as u32,
            reserved: 0,
        }),
        // Each pair has one layout.
        CMD_MOVE_CQ | CMD_MOVE_SRQ => bytes_of(MoveCq {
            pdir_dma,
            handle: handle % 3,
            depth: 1 << input.below(8),
            nchunks: 8,
            reserved: 0,
        }),
        CMD_ATTACH_GROUP | CMD_DETACH_GROUP => bytes_of(AttachGroup {
            qp_handle: guest.qps[UD].handle,
            reserved: 0,
            gid: group(handle as u16),
        }),
        CMD_CREATE_CQ => bytes_of(CreateCq {
            pdir_dma,
            ctx_handle: handle % 2,
            cqe: DEPTH,
            nchunks: 8,
            reserved: input.pick(&[
                [0, 0],
                [128, 1],
                [0, 0x100],
                [0, CQ_EXTENDED],
                [128, CQ_TIMESTAMPS],
            ]),
        }),
        CMD_CREATE_SRQ => {
            let mut command = guest.driver.xrc_srq_command(guest.domain, guest.spare);
            command.base.srq_type = input.pick(&[SRQT_BASIC, SRQT_XRC]);
            bytes_of(command)
        }
        CMD_MODIFY_SRQ => bytes_of(ModifySrq {
            srq_handle: 0,
            attr_mask: SRQ_LIMIT,
            attrs,
        }),
        CMD_CREATE_QP => {
            let kind = input.pick(&[QPT_RC, QPT_UC, QPT_UD, QPT_GSI, QPT_XRC_INI, QPT_XRC_TGT]);
            let mut command = guest.driver.qp_command(kind, guest.spare);
            extend(&mut command);
            command.reserved[0] = input.below(4) as u8;
            bytes_of(command)
        }
        CMD_MODIFY_QP => {
            let state = input.below(7) as u32;
            let mut command = guest.modification(input.pick(&guest.qps), state);
            command.attr_mask |= 1 << input.below(32);
            bytes_of(command)
        }
        _ => bytes_of(handle),
    }
}

/// Notes what kind of object a command has created.
fn note_variant(reach: &mut Reach, command: u32, body: &mut Input<'_>) {
    match command {
        CMD_CREATE_MR => reach.note("mr flags", body.any::<CreateMr>().flags),
        CMD_CREATE_CQ => reach.note("cq flags", body.any::<CreateCq>().reserved[1].into()),
        CMD_CREATE_SRQ => reach.note("srq type", body.any::<CreateSrq>().srq_type.into()),
        CMD_CREATE_QP => {
            let qp: CreateQp = body.any();
            reach.note("qp type", qp.qp_type.into());
            reach.note("qp flags", qp.reserved[0].into());
        }
        _ => {}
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
                let command = match input.below(29) as u32 {
                    21 => input.any(),
                    22 => CMD_MODIFY_QP,
                    extension @ 23.. => CMD_QUERY_COUNTERS + (extension - 23),
                    command => command,
                };
                let mut body = plausible(&guest, input, command);
                input.damage(&mut body);
                let accepted = guest.command(command, &body);
                guest.reach.count(accepted);
                if accepted {
                    note_variant(&mut guest.reach, command, &mut Input(&body));
                }
            }
        }
    }
    guest.reach
}
