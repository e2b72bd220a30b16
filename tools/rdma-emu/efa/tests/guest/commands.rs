// SPDX-License-Identifier: GPL-2.0

//! Registers and admin commands.

use std::time::Duration;

use rdma_emu_efa::Profile;
use rdma_emu_efa::abi::*;
use rdma_emu_efa::limits::*;
use rdma_emu_pci::Function;
use rdma_emu_srd::gid_of;
use rdma_emu_transport::wire::Mac;
use zerocopy::{Immutable, IntoBytes};

use crate::driver::*;

/// Repeats a command until it fails for want of room, and counts the successes.
fn room_for<T: IntoBytes + Immutable>(
    driver: &mut Driver,
    opcode: u8,
    body: impl Fn(u32) -> T,
) -> u32 {
    let mut statuses = (0..=MAX_MR).map(|index| (index, driver.status(opcode, body(index))));
    let (count, status) = statuses.find(|&(_, status)| status != 0).unwrap();
    assert_eq!(status, ADMIN_RESOURCE_ALLOCATION_FAILURE);
    count
}

#[test]
fn a_register_is_in_memory_when_the_write_that_asks_for_it_returns() {
    let mut driver = Driver::new(1);
    let place = driver.page();
    driver.process(None);
    for (control, status) in [(1, 0b1001), (0, 0b0001)] {
        driver.set(REGS_DEV_CTL_OFF, control);
        driver.set(REGS_MMIO_RESP_LO_OFF, place as u32);
        let Driver { device, bus, .. } = &mut driver;
        device.write(bus, REGISTER_BAR, REGS_MMIO_REG_READ_OFF as u64, 0x58_1234);
        assert_eq!(driver.get::<[u32; 2]>(place), [0x58_1234, status]);
    }
    driver.start();
    assert_eq!(
        driver.status(ADMIN_DESTROY_QP, 0u32),
        ADMIN_ILLEGAL_PARAMETER
    );
}

#[test]
fn the_hardware_profile_is_deaf_until_the_second_read_after_a_reset() {
    let mut driver = Driver::with_profile(1, Profile::HARDWARE);
    let place = driver.page();
    driver.set(REGS_MMIO_RESP_LO_OFF, place as u32);
    let read = |driver: &mut Driver| {
        driver.set(REGS_MMIO_REG_READ_OFF, 0x58_1234);
        driver.get::<u32>(place) == 0x58_1234
    };
    assert_eq!([(); 2].map(|()| read(&mut driver)), [false; 2]);
    driver.set(REGS_DEV_CTL_OFF, 0);
    assert_eq!([(); 2].map(|()| read(&mut driver)), [false, true]);
}

#[test]
fn a_qp_keeps_to_the_limits_as_the_headers_define_them() {
    let mut driver = Driver::new(1);
    let plain = driver.process(None).qp_command;
    let mut works = |change: fn(&mut CreateQp)| {
        let mut command = plain;
        change(&mut command);
        driver.status(ADMIN_CREATE_QP, command) == 0
    };
    assert!(works(
        |it| it.qp_alloc_size.recv_queue_ring_size = 16 * MAX_RQ_DEPTH
    ));
    assert!(!works(
        |it| it.qp_alloc_size.recv_queue_ring_size = 32 * MAX_RQ_DEPTH
    ));
    assert!(!works(|it| it.qp_alloc_size.recv_queue_depth += 1));
    assert!(!works(|it| {
        it.qp_alloc_size.send_queue_depth = u32::from(MIN_SQ_DEPTH) / 2;
        it.qp_alloc_size.send_queue_ring_size = 64 * it.qp_alloc_size.send_queue_depth;
    }));
    assert!(works(|it| it.sl = 15));
    assert!(!works(|it| it.sl = 16));
}

#[test]
fn each_version_has_its_entries_and_checksums() {
    assert_eq!(checksum(b"123456789"), 0xb4c8);
    for version in 1..=3 {
        let mut driver = Driver::new(version);
        driver.process(None);
        driver.damage = 1;
        let status = if version == 3 {
            ADMIN_ILLEGAL_PARAMETER
        } else {
            0
        };
        assert_eq!(driver.status(ADMIN_ALLOC_PD, ()), status);
    }
}

#[test]
fn a_masked_interrupt_waits() {
    let mut driver = Driver::new(1);
    driver.set(REGS_INTR_MASK_OFF, 1);
    assert_eq!(driver.status(99, ()), ADMIN_UNSUPPORTED_OPCODE);
    assert_eq!(driver.bus.interrupts.take(), 0);
    driver.set(REGS_INTR_MASK_OFF, 0);
    assert_eq!(driver.bus.interrupts.take(), 1);
}

#[test]
fn keep_alives_never_overrun_their_ring() {
    let mut driver = Driver::new(1);
    let mut command = SetFeature::default();
    (command.feature_common.feature_id, command.u[1]) = (ADMIN_AENQ_CONFIG, 1 << ADMIN_KEEP_ALIVE);
    assert_eq!(driver.status(ADMIN_SET_FEATURE, command), 0);
    for (consumed, phases) in [(0, [1, 1, 1, 1]), (2, [0, 0, 1, 1])] {
        driver.set(REGS_AENQ_CONS_DB_OFF, consumed);
        for _ in 0..20 {
            driver.now += Duration::from_secs(1);
            driver.run();
        }
        let events: [Notice; 4] = driver.get(driver.async_events);
        let seen = events.map(|it| (it.aenq_common_desc.group, it.aenq_common_desc.flags));
        assert_eq!(seen, phases.map(|phase| (ADMIN_KEEP_ALIVE, phase)));
    }
}

#[test]
fn each_limit_can_be_reached_and_not_passed() {
    let mut driver = Driver::new(1);
    let Process {
        pd,
        uar,
        page,
        qp_command,
        ..
    } = driver.process(None);
    let peer = |index: u32| {
        let [a, b, c, d] = index.to_be_bytes();
        CreateAh {
            dest_addr: gid_of(Mac([4, 0, a, b, c, d])).octets(),
            pd,
            reserved: 0,
        }
    };
    let driver = &mut driver;
    assert_eq!(room_for(driver, ADMIN_ALLOC_UAR, |_| ()), MAX_UAR - 1);
    assert_eq!(room_for(driver, ADMIN_ALLOC_PD, |_| ()), MAX_PD - 1);
    assert_eq!(
        room_for(driver, ADMIN_CREATE_AH, peer),
        u32::from(MAX_AH) - 1
    );
    assert_eq!(
        room_for(driver, ADMIN_REG_MR, |_| region(pd, page)),
        MAX_MR - 1
    );
    assert_eq!(
        room_for(driver, ADMIN_CREATE_CQ, |_| cq_command(uar, page)),
        MAX_CQ - 1
    );
    assert_eq!(
        room_for(driver, ADMIN_CREATE_QP, |_| qp_command),
        MAX_QP - 1
    );
}

#[test]
fn regions_share_a_budget() {
    let mut driver = Driver::new(1);
    let (pd, list) = (driver.command(ADMIN_ALLOC_PD, ()).unwrap(), driver.page());
    let longest = u64::from(MAX_MR_PAGES) << 12;
    let mut register = |length: u64, list_size: u64| {
        let mut command = RegisterMr {
            mr_length: length.into(),
            flags: 30,
            iova: 4095.into(),
            ..region(pd, 0)
        };
        command.pbl[0] = (list_size | (list << 32)).into();
        let response = driver.submit(
            ADMIN_REG_MR,
            ADMIN_AQ_COMMON_DESC_CTRL_DATA_MASK,
            command.as_bytes(),
        );
        response.unwrap().acq_common_descriptor.status
    };
    for (length, list_size) in [
        (0, 4096),
        (longest + 1, 4096),
        (u64::MAX, 4096),
        (longest, 135),
    ] {
        assert_eq!(register(length, list_size), ADMIN_ILLEGAL_PARAMETER);
    }
    // None starts a page, so each takes one more.
    let statuses = [(); 4].map(|()| register(longest, 136));
    assert_eq!(statuses, [0, 0, 0, ADMIN_RESOURCE_ALLOCATION_FAILURE]);
}

#[test]
fn a_cq_has_one_of_two_entry_sizes() {
    let mut driver = Driver::new(1);
    let Process { uar, page, .. } = driver.process(None);
    let works = |cq_caps_2: &u8| {
        driver.status(
            ADMIN_CREATE_CQ,
            CreateCq {
                cq_caps_2: *cq_caps_2,
                ..cq_command(uar, page)
            },
        ) == 0
    };
    let with_gids = 8 | ADMIN_CREATE_CQ_CMD_SET_SRC_ADDR_MASK;
    assert_eq!(Vec::from_iter((0..=255).filter(works)), [4, 8, with_gids]);
}

#[test]
fn objects_go_only_after_their_users() {
    let mut driver = Driver::new(1);
    let (process, other) = (driver.process(None), driver.process(None));
    let Process {
        uar,
        pd,
        ah,
        key,
        cq,
        qp,
        qp_command,
        ..
    } = process;
    let foreign = CreateQp {
        send_cq_idx: other.cq.cq_idx.into(),
        ..qp_command
    };
    assert_eq!(
        driver.status(ADMIN_CREATE_QP, foreign),
        ADMIN_ILLEGAL_PARAMETER
    );
    assert_eq!(
        driver.status(ADMIN_DESTROY_AH, [ah, other.pd]),
        ADMIN_ILLEGAL_PARAMETER
    );
    let in_order = [
        (ADMIN_DESTROY_QP, qp.qp_handle, false),
        (ADMIN_DESTROY_CQ, cq.cq_idx.into(), true),
        (ADMIN_DEALLOC_UAR, uar.into(), true),
        (ADMIN_DEREG_MR, key, false),
        (
            ADMIN_DESTROY_AH,
            u32::from(ah) | (u32::from(pd) << 16),
            false,
        ),
        (ADMIN_DEALLOC_PD, pd.into(), true),
    ];
    for (index, &(opcode, handle, _)) in in_order.iter().enumerate() {
        for &(opcode, handle, _) in in_order[index + 1..].iter().filter(|it| it.2) {
            assert_eq!(driver.status(opcode, handle), ADMIN_RESOURCE_BUSY);
        }
        assert_eq!(driver.status(opcode, handle), 0);
        assert_eq!(driver.status(opcode, handle), ADMIN_ILLEGAL_PARAMETER);
    }
}

#[test]
fn no_context_gets_send_memory_that_another_may_have_mapped() {
    let mut driver = Driver::new(1);
    let first = driver.process(None);
    driver.put_send(&first, 0, first.request(IO_SEND, &first));
    let mut deepest = first.qp_command;
    deepest.qp_alloc_size.send_queue_ring_size = 64 * MAX_SQ_DEPTH;
    assert_eq!(driver.status(ADMIN_DESTROY_QP, first.qp.qp_handle), 0);
    assert_eq!(room_for(&mut driver, ADMIN_CREATE_QP, |_| deepest), 64);
    assert_eq!(
        driver.process(None).qp.llq_descriptors_offset,
        SEND_MEMORY_PER_UAR
    );

    assert_ne!(driver.device.read(SEND_MEMORY_BAR, 0), 0);
    driver.set(REGS_DEV_CTL_OFF, 1);
    driver.start();
    assert_eq!(driver.process(None).qp.llq_descriptors_offset, 0);
    assert_eq!(driver.device.read(SEND_MEMORY_BAR, 0), 0);
}
