// SPDX-License-Identifier: GPL-2.0

//! Registers and commands.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::limits::*;
use rdma_emu_pvrdma::{Features, Options};
use rdma_emu_transport::State;
use rdma_emu_transport::wire::Version;

use crate::driver::*;

#[test]
fn commands_work_only_between_activation_and_reset() {
    let mut driver = Driver::probe(OPTIONS);
    let create_pd = |driver: &mut Driver| driver.command::<u32>(CMD_CREATE_PD, 0u32);
    assert_eq!(create_pd(&mut driver), Err(EINVAL));
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND);
    driver.write(REG_CTL, DEVICE_CTL_ACTIVATE);
    assert_eq!(create_pd(&mut driver), Ok(0));
    driver.write(REG_CTL, DEVICE_CTL_RESET);
    assert_eq!(create_pd(&mut driver), Err(EINVAL));
    driver.write(REG_CTL, DEVICE_CTL_ACTIVATE);
    assert_eq!(driver.read(REG_ERR), EINVAL);
    driver.write(REG_DSRHIGH, !0);
    assert_eq!(driver.read(REG_ERR), EFAULT);
}

fn with_interrupts() -> Driver {
    Driver::start(OPTIONS, Features::all() - Features::PROMPT_RESPONSES)
}

#[test]
fn a_prompt_response_brings_no_interrupt() {
    let mut driver = Driver::new();
    assert_eq!(driver.command(CMD_QUERY_PKEY, [1u8, 0]), Ok(0xffffu16));
    assert_eq!(driver.bus.interrupts.take(), 0);
}

#[test]
fn only_awaited_responses_interrupt() {
    let mut driver = with_interrupts();
    driver.bus.interrupts.take();
    let pd: u32 = driver.command(CMD_CREATE_PD, 0u32).unwrap();
    assert_eq!(driver.bus.interrupts.take(), INTR_CAUSE_RESPONSE);

    assert_eq!(driver.command(CMD_DESTROY_PD, pd), Ok(()));
    assert_eq!(driver.bind(7, gid(0)), Ok(()));
    assert_eq!(driver.command::<()>(CMD_CREATE_PD, 9u32), Err(EINVAL));
    assert_eq!(driver.command::<()>(99, ()), Err(EOPNOTSUPP));
    assert_eq!(driver.bus.interrupts.take(), 0);
}

#[test]
fn a_masked_interrupt_waits_for_the_unmasking() {
    let mut driver = with_interrupts();
    driver.bus.interrupts.take();
    driver.write(REG_IMR, !0);
    assert_eq!(driver.command(CMD_QUERY_PKEY, [1u8, 0]), Ok(0xffffu16));
    assert_eq!(driver.bus.interrupts.take(), 0);
    driver.write(REG_IMR, 0);
    assert_eq!(driver.bus.interrupts.take(), INTR_CAUSE_RESPONSE);
}

#[test]
fn each_version_has_its_capabilities_and_handles_and_moves_data() {
    for (version, roce, gid_types, fast_pages, gsi_handle) in [
        (17, Version::V1, 1, 0, 1),
        (18, Version::V2, 2, 128, 1),
        (19, Version::V1, 1, 128, 1),
        (20, Version::V2, 2, 128, 0),
    ] {
        let mut driver = Driver::start(
            Options {
                version,
                roce,
                ..OPTIONS
            },
            Features::empty(),
        );
        let caps = driver.caps();
        assert_eq!(
            (
                driver.read(REG_VERSION),
                caps.gid_types,
                caps.max_fast_reg_page_list_len
            ),
            (version, gid_types, fast_pages)
        );
        let gsi = driver.open(QPT_GSI);
        assert_eq!((gsi.number, gsi.handle), (1, gsi_handle));

        // Before version 19 the top half of a frame number is not the driver's to set.
        let context = driver.command::<u32>(CMD_CREATE_UC, (UAR_PFN + 2) | (1 << 32));
        assert_eq!(context, if version < 19 { Ok(2) } else { Err(EINVAL) });

        driver.become_user(1);
        let qp = driver.open(QPT_RC);
        driver.post_receive(qp.receive);
        driver.post(qp, wqe(WR_SEND, ()));
        let seen = Vec::from_iter(
            driver
                .poll()
                .iter()
                .map(|cqe| (cqe.base.qp, cqe.base.status)),
        );
        assert_eq!(seen, [(qp.handle.into(), 0); 2]);
        assert_ne!(qp.handle, 0);
    }
}

#[test]
fn each_advertised_limit_can_be_reached_but_not_passed() {
    fn exhaust<T>(mut create: impl FnMut() -> Result<T, u32>) -> (u32, u32) {
        (0..1 << 20)
            .find_map(|count| Some((count, create().err()?)))
            .unwrap()
    }
    let mut driver = Driver::new();
    let (caps, pages) = (driver.caps(), driver.pages(3));
    let qp = driver.qp_command(QPT_RC, pages);
    let cq = CreateCq {
        pdir_dma: pages.directory,
        cqe: 1,
        nchunks: 2,
        ..Default::default()
    };
    let attrs = SrqAttr {
        max_wr: 1,
        ..Default::default()
    };
    let srq = CreateSrq {
        pdir_dma: pages.directory,
        nchunks: 2,
        attrs,
        ..Default::default()
    };
    driver.open(QPT_GSI);

    // The driver has one of each already, but no SRQ.
    assert_eq!(
        exhaust(|| driver.command::<()>(CMD_CREATE_QP, qp)),
        (caps.max_qp - 1, ENOMEM)
    );
    assert_eq!(
        exhaust(|| driver.command::<()>(CMD_CREATE_CQ, cq)),
        (caps.max_cq - 1, ENOMEM)
    );
    assert_eq!(
        exhaust(|| driver.command::<()>(CMD_CREATE_PD, 0u32)),
        (caps.max_pd - 1, ENOMEM)
    );
    assert_eq!(
        exhaust(|| driver.create_fast_mr(1)),
        (caps.max_mr - 1, ENOMEM)
    );
    assert_eq!(
        exhaust(|| driver.command::<()>(CMD_CREATE_SRQ, srq)),
        (caps.max_srq, ENOMEM)
    );
    let mut pfns = UAR_PFN + 1..;
    assert_eq!(
        exhaust(|| driver.command::<()>(CMD_CREATE_UC, pfns.next().unwrap())),
        (caps.max_uar - 1, EINVAL)
    );
}

#[test]
fn the_pages_of_all_regions_together_are_bounded() {
    let mut driver = Driver::new();
    // Every table is the same page.
    let Pages { address, .. } = driver.pages(1);
    driver.store(address, &[address; 512]);
    let command = CreateMr {
        length: 1 << 30,
        pdir_dma: address,
        nchunks: PAGE_DIR_MAX_PAGES as u32,
        ..Default::default()
    };
    let keys = Vec::from_iter((0..100).map_while(|_| driver.create_mr(command).ok()));
    assert_eq!(keys.len(), max_pages(0) / PAGE_DIR_MAX_PAGES - 1);
    assert_eq!(driver.create_mr(command), Err(ENOMEM));
    assert_eq!(driver.command(CMD_DESTROY_MR, keys[0] >> 8), Ok(()));
    assert!(driver.create_mr(command).is_ok());
}

#[test]
fn absurd_sizes_and_handles_are_refused() {
    let mut driver = Driver::new();
    let changes: [fn(&mut CreateQp); 11] = [
        |qp| qp.max_send_wr = 0,
        |qp| qp.max_send_wr = 7,
        |qp| qp.max_send_wr = 64,
        |qp| qp.max_recv_wr = 256,
        |qp| qp.max_recv_wr = 1 << 31,
        |qp| qp.max_send_sge = MAX_SGE + 1,
        |qp| qp.max_recv_sge = !0,
        |qp| qp.send_chunks = !0,
        |qp| qp.pd_handle = !0,
        |qp| qp.recv_cq_handle = 5,
        |qp| qp.is_srq = 1,
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert_eq!(
            driver.create_qp(QPT_RC, change).err(),
            Some(EINVAL),
            "change {index}"
        );
    }
    assert_eq!(
        driver.create_qp(QPT_RC, |qp| qp.pdir_dma = !0).err(),
        Some(EFAULT)
    );
    assert_eq!(driver.create_cq(2 * MAX_CQE, [0, 0]).err(), Some(EINVAL));

    let good = CreateMr {
        length: 4096,
        pdir_dma: driver.pages(1).directory,
        nchunks: 1,
        ..Default::default()
    };
    assert!(driver.create_mr(good).is_ok());
    for bad in [
        CreateMr {
            nchunks: !0,
            ..good
        },
        CreateMr { start: 1, ..good },
        CreateMr { length: !0, ..good },
    ] {
        assert_eq!(driver.create_mr(bad), Err(EINVAL));
    }
    for command in [
        CMD_DESTROY_UC,
        CMD_DESTROY_PD,
        CMD_DESTROY_MR,
        CMD_DESTROY_CQ,
        CMD_DESTROY_SRQ,
        CMD_DESTROY_QP,
        CMD_QUERY_QP,
    ] {
        assert_eq!(driver.command::<()>(command, u32::MAX), Err(EINVAL));
    }
}

#[test]
fn objects_go_only_after_their_users() {
    let mut driver = Driver::new();
    driver.become_user(5);
    let srq = driver.create_srq();
    let qp = driver
        .create_qp(QPT_RC, |qp| (qp.is_srq, qp.srq_handle) = (1, srq.handle))
        .unwrap();
    assert_eq!(
        driver.command(CMD_DESTROY_MR, driver.buffer.lkey >> 8),
        Ok(())
    );
    let others = [
        (CMD_DESTROY_SRQ, srq.handle),
        (CMD_DESTROY_CQ, driver.cq.handle),
        (CMD_DESTROY_PD, driver.pd),
        (CMD_DESTROY_UC, driver.context),
    ];
    assert_eq!(
        others.map(|(command, handle)| driver.command::<()>(command, handle)),
        [Err(EBUSY); 4]
    );
    assert_eq!(driver.command(CMD_DESTROY_QP, qp.handle), Ok(()));
    assert_eq!(
        others.map(|(command, handle)| driver.command(command, handle)),
        [Ok(()); 4]
    );
}

#[test]
fn a_process_gets_no_bus_addresses_and_no_gsi_qp() {
    let mut driver = Driver::new();
    let dma = CreateMr {
        flags: MR_FLAG_DMA,
        access_flags: 1,
        ..Default::default()
    };
    assert_eq!(
        driver.create_mr(CreateMr {
            access_flags: 3,
            ..dma
        }),
        Err(EOPNOTSUPP)
    );
    let kernel_key = driver.create_mr(dma).unwrap();

    driver.become_user(1);
    assert_eq!(
        [driver.create_mr(dma), driver.create_fast_mr(1)],
        [Err(EINVAL); 2]
    );
    assert_eq!(driver.create_qp(QPT_GSI, |_| {}).err(), Some(EOPNOTSUPP));
    let qp = driver.open(QPT_RC);
    driver.buffer.lkey = kernel_key;
    driver.post(qp, wqe(WR_SEND, ()));
    assert_eq!(driver.outcomes(), [(WC_SEND, 4)]);
}

#[test]
fn a_path_needs_a_filled_gid_entry() {
    let mut driver = Driver::new();
    assert_eq!(
        [driver.bind(127, gid(0)), driver.bind(128, gid(0))],
        [Ok(()), Err(EINVAL)]
    );
    assert_eq!(driver.command(CMD_DESTROY_BIND, 3u32), Ok(()));
    let (rc, ud) = (driver.open(QPT_RC), driver.open(QPT_UD));
    for (index, works) in [(128, false), (255, false), (3, false), (127, true)] {
        let mut attrs = driver.query(rc);
        attrs.ah_attr.grh.sgid_index = index;
        assert_eq!(
            driver.modify(rc, QP_AV, attrs),
            if works { Ok(()) } else { Err(EINVAL) }
        );
        assert_eq!(
            driver.query(rc).ah_attr.grh.sgid_index,
            if works { index } else { 0 }
        );

        driver.set_state(ud, State::ReadyToSend);
        driver.post(
            ud,
            datagram(ud, 0, |wr| (wr.av.gid_index, wr.av.dmac) = (index, [2; 6])),
        );
        assert_eq!(driver.outcomes(), [(WC_SEND, if works { 0 } else { 2 })]);
        assert_eq!(driver.wire.0.len(), usize::from(works));
    }
}

#[test]
fn a_refused_modification_fails_in_its_response() {
    let mut driver = with_interrupts();
    let qp = driver.open(QPT_RC);
    let attrs = QpAttr {
        qp_state: 9,
        path_mtu: 6,
        path_mig_state: 1,
        port_num: 2,
        ..Default::default()
    };
    for mask in [
        QP_ALT_PATH,
        QP_PATH_MIG_STATE,
        QP_CAP,
        QP_STATE,
        QP_PATH_MTU,
        QP_PORT,
    ] {
        driver.bus.interrupts.take();
        assert_eq!(driver.modify(qp, mask, attrs), Err(EINVAL));
        assert_eq!(
            (driver.read(REG_ERR), driver.bus.interrupts.take()),
            (0, INTR_CAUSE_RESPONSE)
        );
    }
    assert_eq!(driver.query(qp).qp_state, State::ReadyToSend as u32);
}
