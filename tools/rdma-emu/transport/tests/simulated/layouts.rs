// SPDX-License-Identifier: GPL-2.0

//! The bytes of XRC, atomic writes, flushes and multicast, as the specification lays them out.

use rdma_emu_memory::Segment;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::frames::{bytes, with_transport_bytes};
use crate::network::*;

// Each BTH has an opcode, MigReq and the padding, the P_Key, the QP, and AckReq with the PSN.
const XRCETH: &str = "00 0a0b0c";
const WORD_RETH: &str = "0000000000001008 00000001 00000008";
const FIRST_AETH: &str = "1f 000001";

/// Returns all from the BTH up to the ICRC of a frame over IPv6.
fn transport_bytes(frame: &[u8]) -> &[u8] {
    &frame[62..frame.len() - 4]
}

fn joined(fields: &[&str]) -> Vec<u8> {
    bytes(&fields.concat().replace(' ', ""))
}

/// Checks that `operation` goes out as `request`, and that those bytes get `answer`.
fn check(
    service: Service,
    (operation, length): (Operation, u32),
    request: &[&str],
    answer: &[&str],
) {
    let mut net = Net::new(service);
    for (node, peer) in [(&mut net.a, 1), (&mut net.b, 0)] {
        node.open(QP, service, peer, |qp| qp.path = Some(path_to(peer, IPV6)));
    }
    net.a.fill(0, length);
    net.b.post_receive(0, 100);
    net.a.post(operation, 0, length);
    let (frame, request, answer) = (net.intercept(), joined(request), joined(answer));
    assert_eq!(transport_bytes(&frame), request);

    assert!(net.b.receive(&with_transport_bytes(&frame, &request)));
    net.b.run_once();
    let frame = net.b.outbox.frames.remove(0);
    assert_eq!(transport_bytes(&frame), answer);
    assert!(net.a.receive(&with_transport_bytes(&frame, &answer)));
    assert_eq!(net.a.statuses(), [Status::Success]);
}

const WORD: Segment = Segment {
    address: 0x1008,
    length: 8,
    key: 1,
};

#[test]
fn an_atomic_write_has_a_reth_and_its_data_and_gets_an_empty_read_response() {
    let write = || {
        let (Segment { address, key, .. }, data) = (WORD, [1, 2, 3, 4, 5, 6, 7, 8]);
        (Operation::AtomicWrite { address, key, data }, 0)
    };
    check(
        Service::Rc,
        write(),
        &[
            "1d 40 ffff 00000002 80000000",
            WORD_RETH,
            "0102030405060708",
        ],
        &["10 40 ffff 00000002 00000000", FIRST_AETH],
    );
    check(
        Service::Xrc,
        write(),
        &[
            "bd 40 ffff 00000002 80000000",
            XRCETH,
            WORD_RETH,
            "0102030405060708",
        ],
        &["b0 40 ffff 00000002 00000000", FIRST_AETH],
    );
}

#[test]
fn a_flush_has_its_feth_before_its_reth() {
    // The selectivity is in bits 4 and 5, and the placement below that.
    for (placement, whole_region, feth) in [(1, false, "00000001"), (2, true, "00000012")] {
        let flush = || {
            (
                Operation::Flush(Flush {
                    target: WORD,
                    placement,
                    whole_region,
                }),
                0,
            )
        };
        check(
            Service::Rc,
            flush(),
            &["1c 40 ffff 00000002 80000000", feth, WORD_RETH],
            &["10 40 ffff 00000002 00000000", FIRST_AETH],
        );
        check(
            Service::Xrc,
            flush(),
            &["bc 40 ffff 00000002 80000000", XRCETH, feth, WORD_RETH],
            &["b0 40 ffff 00000002 00000000", FIRST_AETH],
        );
    }
}

#[test]
fn an_xrceth_follows_the_bth_of_each_request_and_of_no_answer() {
    let (Segment { address, key, .. }, extra) = (WORD, Extra::Immediate(*b"abcd"));
    let acknowledgement = ["b1 40 ffff 00000002 00000000", FIRST_AETH];
    check(
        Service::Xrc,
        (SEND, 5),
        &["a4 70 ffff 00000002 80000000", XRCETH, "0102030405 000000"],
        &acknowledgement,
    );
    check(
        Service::Xrc,
        (
            Operation::Write {
                address,
                key,
                extra,
            },
            8,
        ),
        &[
            "ab 40 ffff 00000002 80000000",
            XRCETH,
            WORD_RETH,
            "61626364",
            "0102030405060708",
        ],
        &acknowledgement,
    );
    check(
        Service::Xrc,
        (Operation::Read { address, key }, 8),
        &["ac 40 ffff 00000002 80000000", XRCETH, WORD_RETH],
        &[
            "b0 40 ffff 00000002 00000000",
            FIRST_AETH,
            "0000000000000000",
        ],
    );
    let operation = Atomic::CompareSwap {
        compare: 3,
        swap: 4,
    };
    let atomiceth = "0000000000001008 00000001 0000000000000004 0000000000000003";
    check(
        Service::Xrc,
        (
            Operation::Atomic {
                address,
                key,
                operation,
            },
            8,
        ),
        &["b3 40 ffff 00000002 80000000", XRCETH, atomiceth],
        &[
            "b2 40 ffff 00000002 00000000",
            FIRST_AETH,
            "0000000000000000",
        ],
    );
}

#[test]
fn a_datagram_for_a_group_names_no_qp() {
    let mut net = Net::new(Service::Ud);
    net.a.fill(0, 4);
    net.a.post(
        Operation::SendTo(datagram_to_group(IPV6), Extra::None),
        0,
        4,
    );
    let frame = net.intercept();
    assert_eq!(frame[..6], bytes("333300000007"));
    assert_eq!(frame[38..54], bytes("ff0e0000000000000000000000000007"));
    assert_eq!(
        transport_bytes(&frame),
        joined(&[
            "64 40 ffff 00ffffff 00000000",
            "00001111 00000002",
            "01020304"
        ])
    );
}

#[test]
fn a_reserved_selectivity_or_a_wrong_amount_of_data_is_malformed() {
    let mut net = Net::new(Service::Ud);
    net.a
        .post(Operation::SendTo(datagram_to(1, IPV6), Extra::None), 0, 0);
    let frame = net.intercept();
    let (flush, write) = (
        "1c 40 ffff 00000002 80000000",
        "1d 40 ffff 00000002 80000000",
    );
    for fields in [
        &[flush, "00000021", WORD_RETH][..],
        &[flush, "00000001", WORD_RETH, "01020304"],
        &[write, WORD_RETH, "01020304"],
        &[write, WORD_RETH, "0102030405060708 090a0b0c"],
        &["a4 40 ffff 00000002 80000000"],
    ] {
        let frame = with_transport_bytes(&frame, &joined(fields));
        assert_eq!(
            Packet::decode(&frame),
            Err(FrameError::Malformed),
            "{fields:?}"
        );
    }
}
