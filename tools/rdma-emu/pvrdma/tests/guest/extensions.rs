// SPDX-License-Identifier: GPL-2.0

//! The extensions, and addressing in WQEs and completions.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::{Features, Options};
use rdma_emu_transport::Counter::{self, *};
use rdma_emu_transport::wire::{Packet, Version};

use crate::driver::*;

#[test]
fn the_driver_gets_what_is_both_offered_and_wanted() {
    let offered = Features::COUNTERS | Features::UC;
    let mut driver = Driver::probe(Options {
        features: offered,
        ..OPTIONS
    });
    assert_eq!(
        (
            driver.caps().device_cap_flags2,
            driver.read(REG_EXT_FEATURES)
        ),
        (0x5258_0011, 0)
    );
    for (written, read) in [
        (0x5259_001f, 0),
        (0x5258_ffff, 0x5258_0011),
        (0x5258_0003, 0x5258_0001),
    ] {
        driver.write(REG_EXT_FEATURES, written);
        assert_eq!(driver.read(REG_EXT_FEATURES), read);
    }
    driver.write(REG_CTL, DEVICE_CTL_ACTIVATE);
    driver.write(REG_EXT_FEATURES, 0x5258_0010);
    assert_eq!(driver.read(REG_EXT_FEATURES), 0x5258_0001);
    driver.write(REG_CTL, DEVICE_CTL_RESET);
    assert_eq!(driver.read(REG_EXT_FEATURES), 0);

    let driver = Driver::probe(Options {
        features: Features::empty(),
        ..OPTIONS
    });
    assert_eq!(driver.caps().device_cap_flags2, 0);
}

/// Registers a region of one page more than two levels hold. The last is the driver's buffer, and
/// all others are one page elsewhere.
fn deep_region(driver: &mut Driver) -> Result<u32, u32> {
    let first = driver.pages(6).address;
    let [root, directory, last_directory, table, last_table, other] =
        [0, 1, 2, 3, 4, 5].map(|index| first + index * 4096);
    driver.store(root, &[directory, last_directory]);
    driver.store(directory, &[table; 512]);
    driver.store(table, &[other; 512]);
    driver.store(last_directory, &last_table);
    driver.store(last_table, &driver.buffer.addr);
    driver.create_mr(CreateMr {
        length: (1 << 30) + 4096,
        pdir_dma: root,
        nchunks: PAGE_DIR_MAX_PAGES as u32 + 1,
        access_flags: 0xf,
        ..Default::default()
    })
}

#[test]
fn a_large_region_reaches_the_page_after_a_gibibyte() {
    let mut driver = Driver::new();
    let (rkey, qp) = (deep_region(&mut driver).unwrap(), driver.open(QPT_RC));
    driver.store(driver.buffer.addr, &[7u8; 256]);
    let target = RdmaOperands {
        remote_addr: (1 << 30) + 1000,
        rkey,
        reserved: [0; 4],
    };
    driver.post(qp, wqe(WR_RDMA_WRITE, target));
    assert_eq!(
        driver.load::<[u8; 256]>(driver.buffer.addr + 1000),
        [7; 256]
    );

    let too_large = CreateMr {
        nchunks: driver.read(REG_EXT_MR_PAGES) + 1,
        ..Default::default()
    };
    assert_eq!(driver.create_mr(too_large), Err(EINVAL));
}

#[test]
fn each_completion_vector_has_its_ring_and_its_interrupt() {
    let mut driver = Driver::probe(OPTIONS);
    let rings = [
        driver.notifications,
        driver.offer_ring(1),
        driver.offer_ring(2),
    ];
    let mut driver = driver.activate(Features::CQ_VECTORS);
    for vector in 0..3 {
        driver.cq = driver.create_cq(8, [0, vector << CQ_VECTOR_SHIFT]).unwrap();
        let qp = driver.open(QPT_UD);
        driver.doorbell(UAR_CQ_OFFSET, UAR_CQ_ARM | driver.cq.handle);
        driver.bus.interrupts.take();
        driver.post(qp, datagram(qp, 0, |_| {}));
        assert_eq!(driver.bus.interrupts.take(), INTR_CAUSE_CQ << vector);
        assert_eq!(
            driver.drain::<u32>(rings[usize::from(vector)]),
            [driver.cq.handle]
        );
    }
    assert_eq!(
        driver.create_cq(8, [0, 3 << CQ_VECTOR_SHIFT]).err(),
        Some(EINVAL)
    );
}

#[test]
fn the_kernel_learns_the_vlan_of_a_datagram() {
    let mut driver = Driver::new();
    let bind = |vlan, mac| LinkBind {
        base: CreateBind {
            vlan,
            new_gid: gid(0),
            gid_type: GID_TYPE_FLAG_ROCE_V2,
            ..Default::default()
        },
        mac,
        reserved: [0; 2],
    };
    for bad in [bind(0x1000, [0; 6]), bind(10, [1; 6])] {
        assert_eq!(driver.command::<()>(CMD_CREATE_BIND, bad), Err(EINVAL));
    }
    assert_eq!(driver.command(CMD_CREATE_BIND, bind(0x123, [2; 6])), Ok(()));
    let qp = driver.open(QPT_UD);
    driver.post_receive(qp.receive);
    driver.post(
        qp,
        datagram(qp, 0, |wr| wr.av.sl_tclass_flowlabel = 5 << 28),
    );
    let cqe = driver.poll()[0].base;
    assert_eq!(
        (cqe.wc_flags & WC_WITH_VLAN, cqe.reserved2, cqe.sl, cqe.smac),
        (WC_WITH_VLAN, [0x23, 1, 0, 0, 0, 0], 5, [2; 6])
    );
}

#[test]
fn each_extension_works_only_when_negotiated() {
    for feature in Features::all() {
        let mut driver = Driver::start(OPTIONS, feature);
        let has_large_entries = driver.create_cq(8, [128, CQ_SOURCE_GID]).is_ok();
        let qp = driver.open(QPT_UD);
        driver.post(
            qp,
            datagram(qp, 0, |wr| {
                (wr.av.dmac, wr.av.reserved[0]) = ([2; 6], AV_LOOPBACK)
            }),
        );
        driver.write(REG_EXT_LINK_MTU, 1500);
        let port: PortAttr = driver.command(CMD_QUERY_PORT, 1u8).unwrap();
        let window = CreateMr {
            flags: MR_FLAG_WINDOW_1,
            ..Default::default()
        };
        let group = AttachGroup {
            qp_handle: qp.handle,
            reserved: 0,
            gid: [0xff; 16],
        };
        let place = MoveCq {
            pdir_dma: driver.pages(2).directory,
            handle: driver.cq.handle,
            depth: 8,
            nchunks: 2,
            reserved: 0,
        };
        let inline = |qp: &mut CreateQp| (qp.reserved[0], qp.max_inline_data) = (QP_EXTENDED, 8);
        let extended = driver.create_qp(QPT_RC, inline).unwrap();
        let working = [
            driver.command::<()>(CMD_QUERY_COUNTERS, ()).is_ok(),
            driver.create_fast_mr(129).is_ok(),
            driver.create_cq(8, [64, CQ_SOURCE_GID]).is_err() && has_large_entries,
            driver.wire.0.is_empty(),
            driver.create_qp(QPT_UC, |_| {}).is_ok(),
            driver.load::<u32>(qp.send.indices + QUIET_SEND_OFFSET as u64) != 0,
            port.active_mtu < port.max_mtu,
            driver.try_create_srq().is_ok(),
            deep_region(&mut driver).is_ok(),
            driver.read(REG_EXT_CQ_VECTORS) != 0,
            driver.query(extended).cap.max_inline_data != 0,
            driver.create_mr(window).is_ok(),
            driver.command::<()>(CMD_ATTACH_GROUP, group).is_ok(),
            driver.create_qp(QPT_XRC_TGT, |_| {}).is_ok(),
            driver.command::<()>(CMD_MOVE_CQ, place).is_ok(),
            driver.bus.interrupts.take() & INTR_CAUSE_RESPONSE == 0,
        ];
        assert!(
            working
                .into_iter()
                .eq(Features::all().iter().map(|other| other == feature)),
            "{feature:?}"
        );
    }
}

#[test]
fn the_counters_are_those_of_the_specification() {
    let specification = include_str!("../../../../../Documentation/pvrdma-extensions.rst");
    let (_, table) = specification.split_once("#  Name").unwrap();
    let rows = table
        .lines()
        .skip(2)
        .take_while(|line| !line.starts_with("=="));
    let names = Vec::from_iter(rows.map(|row| row.split("``").nth(1).unwrap()));
    assert_eq!(names, COUNTER_NAMES.map(|name| name.to_str().unwrap()));
    let counters = [
        TxPackets,
        TxBytes,
        RxPackets,
        RxBytes,
        LoopbackPackets,
        LoopbackBytes,
        LoopbackByFlag,
        LoopbackByMac,
        RetransmittedPackets,
        AckTimeouts,
        RnrNaksSent,
        RnrNaksReceived,
        SequenceNaksSent,
        SequenceNaksReceived,
        DuplicateRequests,
        RxDropMalformed,
        RxDropIcrc,
        RxDropUnknownQp,
        RxDropQpState,
        RxDropAddress,
        RxDropPkey,
        RxDropQkey,
        RxDropNoReceive,
        RxDropSequence,
        RxDropAccess,
        TxDropLink,
        TxDropMtu,
        RxDropMtu,
    ];
    for counter in counters {
        assert_eq!(
            names[counter as usize].replace('_', ""),
            format!("{counter:?}").to_lowercase()
        );
    }
    assert_eq!(
        Driver::new().command(0x5258_0000, ()),
        Ok([names.len() as u32, 0])
    );
}

#[test]
fn large_fast_registration_has_its_limit_in_a_register() {
    for (features, limit) in [(Features::empty(), 128), (Features::LARGE_FAST_REG, 4096)] {
        let mut driver = Driver::start(OPTIONS, features);
        assert_eq!(
            (
                driver.read(REG_EXT_FAST_REG_PAGES),
                driver.caps().max_fast_reg_page_list_len
            ),
            (limit, 128)
        );
        assert_eq!(driver.create_fast_mr(limit + 1), Err(EINVAL));

        let (qp, pages) = (driver.open(QPT_RC), driver.pages(limit.into()));
        for (capacity, status) in [(limit, 0), (limit - 1, 6)] {
            let rkey = driver.create_fast_mr(capacity).unwrap();
            let register = FastRegOperands {
                pl_pdir_dma: pages.directory,
                page_shift: 12,
                page_list_len: limit,
                length: limit * 4096,
                rkey,
                ..Default::default()
            };
            driver.post(qp, wqe(WR_FAST_REG_MR, register));
            assert_eq!(driver.outcomes(), [(WC_FAST_REG_MR, status)]);
        }
    }
}

#[test]
fn source_gids_need_entries_of_128_bytes_and_the_pages_for_them() {
    let mut driver = Driver::new();
    for good in [[0, 0], [64, 0], [128, 0], [128, 1]] {
        assert!(driver.create_cq(8, good).is_ok());
    }
    for bad in [[0, 1], [64, 1], [96, 1], [256, 1], [32, 0], [128, 8]] {
        assert_eq!(driver.create_cq(8, bad).err(), Some(EINVAL));
    }
    let short = CreateCq {
        pdir_dma: driver.pages(2).directory,
        ctx_handle: 0,
        cqe: 64,
        nchunks: 2,
        reserved: [128, 1],
    };
    assert_eq!(driver.command::<()>(CMD_CREATE_CQ, short), Err(EINVAL));
}

#[test]
fn each_receive_names_its_sender_if_the_cq_asked() {
    for flags in [0, CQ_SOURCE_GID] {
        let mut driver = Driver::new();
        driver.cq = driver.create_cq(8, [128, flags]).unwrap();
        let receiver = driver.open(QPT_UD);
        for (source, destination) in [(0, 0), (1, 0), (2, 2), (3, 2)] {
            let sender = driver.open(QPT_UD);
            driver.post_receive(receiver.receive);
            driver.post(
                sender,
                datagram(receiver, source, |wr| wr.av.dgid = gid(destination)),
            );
            let [receive, send] = driver.poll()[..] else {
                panic!()
            };
            let sgid =
                |cqe: LargeCqe| (cqe.base.wc_flags & WC_WITH_SOURCE_GID != 0).then_some(cqe.sgid);
            assert_eq!(
                [sgid(receive), sgid(send)],
                [(flags != 0).then(|| gid(source.into())), None]
            );
            assert_eq!(receive.base.src_qp, sender.number);
        }
    }
}

#[test]
fn the_kernel_and_processes_each_learn_the_header_type_their_way() {
    for (roce, gid_index, header_type, for_process) in [
        (Version::V1, 0, 0, 0),
        (Version::V2, 0, 1, 2),
        (Version::V2, 2, 2, 1),
    ] {
        let mut driver = Driver::start(Options { roce, ..OPTIONS }, Features::empty());
        for (page, flags, sl) in [
            (1, WC_GRH | WC_WITH_SMAC | WC_WITH_NETWORK_HDR_TYPE, 0),
            (2, WC_GRH, for_process),
        ] {
            let qp = driver.open(QPT_UD);
            driver.post_receive(qp.receive);
            driver.post(qp, datagram(qp, gid_index, |_| {}));
            let cqe = driver.poll()[0].base;
            assert_eq!(
                (cqe.network_hdr_type, cqe.wc_flags, cqe.smac, cqe.byte_len),
                (header_type, flags, MAC, 40 + 256)
            );
            assert_eq!(cqe.sl, sl);
            driver.become_user(page);
        }
    }
}

#[test]
fn the_address_vector_reaches_the_wire() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_UD);
    driver.post(
        qp,
        datagram(qp, 2, |wr| {
            (wr.av.sl_tclass_flowlabel, wr.av.hop_limit, wr.av.dmac) = (0xf201_2345, 9, [2; 6])
        }),
    );
    let route = Packet::decode(&driver.wire.0[0]).unwrap().route;
    assert_eq!(
        (
            route.traffic_class,
            route.flow_label,
            route.hop_limit,
            route.source_port
        ),
        (0x22, 0x12345, 9, 0xe341)
    );
}

/// Sends a MAD, and checks whether it arrived and which counters moved.
fn check_gsi_send(
    driver: &mut Driver,
    adjust: fn(&mut DatagramOperands),
    arrives: bool,
    moved: &[Counter],
) {
    const WATCHED: [Counter; 4] = [TxPackets, LoopbackByFlag, LoopbackByMac, RxDropQkey];
    let (gsi, before) = (
        driver.open(QPT_GSI),
        WATCHED.map(|counter| driver.counter(counter)),
    );
    driver.post_receive(gsi.receive);
    driver.post(gsi, datagram(gsi, 0, adjust));
    assert_eq!(
        driver.outcomes(),
        [(WC_RECV, 0), (WC_SEND, 0)][usize::from(!arrives)..]
    );
    assert_eq!(
        driver.wire.0.drain(..).count(),
        usize::from(moved.contains(&TxPackets))
    );
    for (counter, before) in WATCHED.into_iter().zip(before) {
        assert_eq!(
            driver.counter(counter) - before,
            u64::from(moved.contains(&counter)),
            "{counter:?}"
        );
    }
    assert_eq!(driver.command(CMD_DESTROY_QP, gsi.handle), Ok(()));
}

#[test]
fn datagrams_loop_back_by_the_bit_or_the_mac_and_are_still_checked() {
    let driver = &mut Driver::new();
    check_gsi_send(
        driver,
        |wr| wr.av.reserved[0] = AV_LOOPBACK,
        true,
        &[LoopbackByFlag],
    );
    check_gsi_send(driver, |_| {}, true, &[LoopbackByMac]);
    check_gsi_send(driver, |wr| wr.av.dmac[5] ^= 1, false, &[TxPackets]);
    check_gsi_send(
        driver,
        |wr| wr.remote_qkey += 1,
        false,
        &[LoopbackByMac, RxDropQkey],
    );
    check_gsi_send(
        driver,
        |wr| (wr.av.dmac, wr.av.reserved[0]) = ([2; 6], AV_LOOPBACK),
        true,
        &[LoopbackByFlag],
    );
    assert_eq!(
        driver
            .command::<PortAttr>(CMD_QUERY_PORT, 1u8)
            .unwrap()
            .qkey_viol_cntr,
        1
    );
}

#[test]
fn the_mac_changes_with_its_second_register_and_until_a_reset() {
    let driver = &mut Driver::new();
    driver.write(REG_MACL, 0x0403_0202);
    check_gsi_send(driver, |_| {}, true, &[LoopbackByMac]);
    driver.write(REG_MACH, 0x0605);
    check_gsi_send(driver, |_| {}, false, &[TxPackets]);
    check_gsi_send(
        driver,
        |wr| wr.av.dmac = [2, 2, 3, 4, 5, 6],
        true,
        &[LoopbackByMac],
    );
    driver.write(REG_CTL, DEVICE_CTL_RESET);
    assert_eq!(
        [driver.read(REG_MACL), driver.read(REG_MACH)],
        [0x5452, 0x0100]
    );
}

#[test]
fn a_uc_qp_sends_with_no_acknowledgement() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_UC);
    driver.post_receive(qp.receive);
    driver.post(qp, wqe(WR_SEND, ()));
    assert_eq!(driver.outcomes(), [(WC_RECV, 0), (WC_SEND, 0)]);
    assert_eq!(driver.counter(LoopbackPackets), 1);
}
