// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;

use crate::driver::*;

fn write(address: u64, key: u32) -> SendWqe {
    wqe(WR_RDMA_WRITE, [address, key.into()])
}

#[test]
fn a_process_binds_uses_and_invalidates_a_window() {
    for (opcode, outcomes) in [
        (WR_LOCAL_INV, &[(WC_LOCAL_INV, 0)][..]),
        (WR_SEND_WITH_INV, &[(WC_RECV, 0), (WC_SEND, 0)]),
    ] {
        let mut driver = Driver::with_process();
        let [peer, owner] = driver.open_pair();
        let key = driver.create_window(MR_FLAG_WINDOW_2).unwrap() ^ 0x80;
        let mut bind = driver.binding(key);
        bind.access_flags |= ZERO_BASED;
        driver.store(driver.buffer.addr, b"ab");
        driver.post(
            owner,
            SendWqe {
                num_sge: !0,
                ..wqe(WR_BIND_MW, bind)
            },
        );
        driver.post(peer, write(1000, key));
        assert_eq!(driver.outcomes(), [(WC_BIND_MW, 0), (WC_RDMA_WRITE, 0)]);
        assert_eq!(&driver.load::<[u8; 2]>(bind.address + 1000), b"ab");

        if opcode == WR_SEND_WITH_INV {
            driver.post_receive(owner.receive);
        }
        driver.post(
            peer,
            SendWqe {
                ex: key,
                ..wqe(opcode, ())
            },
        );
        assert_eq!(driver.outcomes(), outcomes);
        driver.post(peer, write(1000, key));
        assert_eq!(driver.statuses(), [WC_REM_ACCESS_ERR]);
    }
}

#[test]
fn the_flags_choose_the_type() {
    let mut driver = Driver::with_process();
    for (flags, status) in [
        (MR_FLAG_WINDOW_1, WC_SUCCESS),
        (MR_FLAG_WINDOW_2, WC_REM_ACCESS_ERR),
    ] {
        let key = driver.create_window(flags).unwrap();
        let bind = driver.binding(key);
        assert_eq!(driver.attempt(wqe(WR_BIND_MW, bind)), WC_SUCCESS);
        assert_eq!(driver.attempt(write(bind.address, key)), status);
    }
    assert_eq!(
        driver.create_window(MR_FLAG_WINDOW_1 | MR_FLAG_WINDOW_2),
        Err(EOPNOTSUPP)
    );
    assert_eq!(
        driver.create_window(MR_FLAG_WINDOW_1 | MR_FLAG_DMA),
        Err(EINVAL)
    );
}

#[test]
fn a_bind_is_refused_on_ud_for_persistence_and_to_a_region_without_fixed_pages() {
    let mut driver = Driver::new();
    let key = driver.create_window(MR_FLAG_WINDOW_1).unwrap();
    let bus = CreateMr {
        flags: MR_FLAG_DMA,
        access_flags: 1,
        ..Default::default()
    };
    let good = driver.binding(key);
    for bad in [
        BindOperands {
            access_flags: ACCESS_FLUSH_PERSISTENT,
            ..good
        },
        BindOperands {
            region_key: driver.create_mr(bus).unwrap(),
            ..good
        },
        BindOperands {
            region_key: driver.create_fast_mr(1).unwrap(),
            ..good
        },
    ] {
        assert_eq!(driver.attempt(wqe(WR_BIND_MW, bad)), WC_MW_BIND_ERR);
    }
    for (qp_type, status) in [(QPT_UD, WC_LOC_QP_OP_ERR), (QPT_UC, WC_SUCCESS)] {
        let qp = driver.open_extended(qp_type);
        driver.post(qp, wqe(WR_BIND_MW, good));
        assert_eq!(driver.statuses(), [status]);
    }
}

#[test]
fn without_the_feature_there_is_no_window() {
    let mut driver = Driver::start(OPTIONS, Features::all() - Features::WINDOWS);
    for flags in [MR_FLAG_WINDOW_1, MR_FLAG_WINDOW_2] {
        assert_eq!(driver.create_window(flags), Err(EOPNOTSUPP));
    }
    let bind = wqe(WR_BIND_MW, driver.binding(driver.buffer.lkey));
    assert_eq!(driver.attempt(bind), WC_MW_BIND_ERR);
}

#[test]
fn another_process_can_do_nothing_with_a_window_or_its_region() {
    let mut driver = Driver::new();
    let victim = driver.start_process(1);
    let [peer, owner] = driver.open_pair();
    let [one, two] = [MR_FLAG_WINDOW_1, MR_FLAG_WINDOW_2].map(|flags| {
        let key = driver.create_window(flags).unwrap();
        driver.post(owner, wqe(WR_BIND_MW, driver.binding(key)));
        driver.binding(key)
    });
    assert_eq!(driver.statuses(), [WC_SUCCESS; 2]);

    driver.start_process(2);
    let key = driver.create_window(MR_FLAG_WINDOW_1).unwrap();
    for (request, status) in [
        (write(one.address, one.key), WC_REM_ACCESS_ERR),
        (wqe(WR_BIND_MW, driver.binding(one.key)), WC_MW_BIND_ERR),
        (
            wqe(WR_BIND_MW, BindOperands { length: 0, ..one }),
            WC_MW_BIND_ERR,
        ),
        (wqe(WR_BIND_MW, BindOperands { key, ..one }), WC_MW_BIND_ERR),
        (
            SendWqe {
                ex: two.key,
                ..wqe(WR_LOCAL_INV, ())
            },
            WC_LOC_PROT_ERR,
        ),
    ] {
        assert_eq!(driver.attempt(request), status, "{request:?}");
    }

    driver.resume(victim);
    for bind in [one, two] {
        driver.post(peer, write(bind.address, bind.key));
    }
    assert_eq!(driver.statuses(), [WC_SUCCESS; 2]);
}

#[test]
fn a_window_keeps_its_pd_but_not_its_region() {
    let mut driver = Driver::with_process();
    let key = driver.create_window(MR_FLAG_WINDOW_1).unwrap();
    let bind = driver.binding(key);
    assert_eq!(driver.attempt(wqe(WR_BIND_MW, bind)), WC_SUCCESS);
    let probe = SendWqe {
        num_sge: 0,
        ..wqe(WR_FLUSH, [bind.address, key.into(), 1])
    };
    assert_eq!(driver.attempt(probe), WC_SUCCESS);
    assert_eq!(driver.command(CMD_DESTROY_MR, bind.region_key >> 8), Ok(()));
    assert_eq!(driver.attempt(probe), WC_REM_ACCESS_ERR);

    driver.pd = driver.command(CMD_CREATE_PD, driver.context).unwrap();
    let key = driver.create_window(MR_FLAG_WINDOW_2).unwrap();
    assert_eq!(driver.command::<()>(CMD_DESTROY_PD, driver.pd), Err(EBUSY));
    assert_eq!(driver.command(CMD_DESTROY_MR, key >> 8), Ok(()));
    assert_eq!(driver.command(CMD_DESTROY_PD, driver.pd), Ok(()));
}
