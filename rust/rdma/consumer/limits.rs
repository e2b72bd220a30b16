// SPDX-License-Identifier: GPL-2.0

//! The limits that consumers divide by, and size arrays by, without checking them.

use crate::{
    bindings,
    common::{
        log::Log,
        request::MAX_SGE, //
    }, //
};
use kernel::{
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*, //
};

const MAX_COUNT: u32 = 1 << 24;

/// Refuses a limit that is out of range, by its name in the driver's attributes.
pub(crate) fn check_limits(limits: &bindings::ib_device_attr, log: &Log) -> Result {
    let fast_pages = limits.max_fast_reg_page_list_len;
    for (name, value, least, most) in [
        ("max_send_sge", limits.max_send_sge, 1, MAX_SGE),
        ("max_recv_sge", limits.max_recv_sge, 1, MAX_SGE),
        ("max_read_sge", limits.max_sge_rd, 1, MAX_SGE),
        ("max_qp_wr", limits.max_qp_wr, 1, MAX_COUNT),
        ("max_cqe", limits.max_cqe, 1, MAX_COUNT),
        ("max_srq_sge", limits.max_srq_sge, 0, MAX_SGE),
        ("max_srq_wr", limits.max_srq_wr, 0, MAX_COUNT),
        ("max_fast_registration_pages", fast_pages, 0, MAX_COUNT),
    ] {
        if !(least..=most).contains(&value) {
            return Err(log.refuse(fmt!(
                "{name} is {value}, and kernel verbs need {least} to {most}"
            )));
        }
    }
    if limits.page_size_cap.trailing_zeros() as usize > PAGE_SHIFT {
        return Err(log.refuse(fmt!(
            "page_sizes is {:#x}, and kernel verbs need a size of at most {PAGE_SIZE:#x}",
            limits.page_size_cap
        )));
    }
    Ok(())
}
