// SPDX-License-Identifier: GPL-2.0

//! The profile with ESXi's limits. Guests pass on it only if it really differs in these ways.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::{Features, Options, Profile};

use crate::driver::*;

fn start() -> Driver {
    let options = Options {
        profile: Profile::Esxi,
        features: Features::empty(),
        ..OPTIONS
    };
    Driver::start(options, Features::all())
}

#[test]
fn it_has_the_published_limits() {
    let mut driver = start();
    let caps = driver.caps();
    assert_eq!((caps.page_size_cap, caps.max_mr_size), (0xc, 0xffff_ffff));
    assert_eq!(
        (caps.max_qp, caps.max_qp_wr, caps.device_cap_flags2),
        (32768, 1024, 0)
    );
    let pages = driver.pages(66);
    for (depth, outcome) in [(1024, Ok(())), (2048, Err(EINVAL))] {
        let command = CreateQp {
            max_send_wr: depth,
            send_chunks: 64,
            total_chunks: 66,
            ..driver.qp_command(QPT_RC, pages)
        };
        assert_eq!(driver.command(CMD_CREATE_QP, command), outcome);
    }
}

#[test]
fn it_numbers_and_sizes_things_its_own_way() {
    let mut driver = start();
    assert_eq!(driver.create_qp(QPT_GSI, |_| {}).unwrap().number, 32769);
    let command = CreateCq {
        pdir_dma: driver.pages(2).directory,
        cqe: 4,
        nchunks: 2,
        ..Default::default()
    };
    let created: CreatedCq = driver.command(CMD_CREATE_CQ, command).unwrap();
    assert_eq!(created.cqe, 64);
    assert_eq!(driver.command(CMD_CREATE_UC, UAR_PFN + 1), Ok(0u32));
    assert_eq!(driver.command(CMD_DESTROY_UC, 0u32), Ok(()));
    assert_eq!(driver.command::<()>(CMD_DESTROY_UC, 0u32), Err(EBUSY));
}

#[test]
fn it_has_nothing_that_the_c_driver_never_uses() {
    let mut driver = start();
    assert_eq!(driver.try_create_srq().err(), Some(EOPNOTSUPP));
    driver.write(REG_MACL, 0);
    assert_eq!(driver.take_events(), [[EVENT_DEVICE_FATAL, 0]]);
}
