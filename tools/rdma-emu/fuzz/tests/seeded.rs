// SPDX-License-Identifier: GPL-2.0

//! A short run of each target on seeded noise, which needs no fuzzer.

use std::collections::BTreeMap;

use rdma_emu_fuzz::TARGETS;
use rdma_emu_pvrdma::abi::*;

const INPUTS: u64 = 1000;

/// `goals` must all be among the target's successes.
fn survives_noise(name: &str, goals: &[(&str, &[u32])]) {
    let (_, target) = TARGETS.iter().find(|target| target.0 == name).unwrap();
    let (mut accepted, mut refused, mut successes) = (0, 0, BTreeMap::new());
    for seed in 0..INPUTS {
        let mut bytes = [0; 1024];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let reach = std::panic::catch_unwind(|| target(&bytes));
        let reach = reach.unwrap_or_else(|_| panic!("{name} fails with seed {seed}"));
        (accepted, refused) = (accepted + reach.accepted, refused + reach.refused);
        for (what, count) in reach.successes {
            *successes.entry(what).or_insert(0) += count;
        }
    }
    for &(kind, numbers) in goals {
        let counts = numbers
            .iter()
            .map(|&number| (number, successes.get(&(kind, number)).map_or(0, |it| *it)));
        let counts = Vec::from_iter(counts);
        println!("{name}: {kind}: {counts:?}");
        assert!(
            counts.iter().all(|&(_, count)| count > 0),
            "{name} misses a goal"
        );
    }
    assert!(
        accepted > INPUTS && refused > INPUTS,
        "{name} is too shallow: {accepted} accepted, {refused} refused"
    );
}

#[test]
fn fuzzed_registers() {
    survives_noise(
        "registers",
        &[(
            "doorbell read",
            &[UAR_CLOCK_LOW_OFFSET as u32, UAR_SANITIZER_OFFSET as u32],
        )],
    );
}

#[test]
fn fuzzed_commands() {
    let commands = [
        CMD_ATTACH_GROUP,
        CMD_DETACH_GROUP,
        CMD_MOVE_CQ,
        CMD_MOVE_SRQ,
        CMD_MODIFY_MR,
    ];
    survives_noise(
        "commands",
        &[
            ("command", &commands),
            ("mr flags", &[MR_FLAG_WINDOW_1, MR_FLAG_WINDOW_2]),
            ("cq flags", &[CQ_EXTENDED.into(), CQ_TIMESTAMPS.into()]),
            ("srq type", &[SRQT_XRC.into()]),
            ("qp type", &[QPT_XRC_INI.into(), QPT_XRC_TGT.into()]),
            (
                "qp flags",
                &[QP_EXTENDED.into(), QP_BLOCK_OWN_MULTICAST.into()],
            ),
        ],
    );
}

#[test]
fn fuzzed_rings() {
    survives_noise(
        "rings",
        &[
            ("command", &[CMD_MOVE_CQ, CMD_MOVE_SRQ]),
            (
                "completion",
                &[WC_BIND_MW, WC_LOCAL_INV, WC_FLUSH, WC_ATOMIC_WRITE],
            ),
            (
                "xrc",
                &[
                    WC_SEND,
                    WC_RECV,
                    WC_RDMA_WRITE,
                    WC_RDMA_READ,
                    WC_FLUSH,
                    WC_ATOMIC_WRITE,
                ],
            ),
            ("inline", &[WC_SEND, WC_RDMA_WRITE]),
            // On UC a write succeeds whatever its key.
            ("window", &[WC_RDMA_READ, WC_ATOMIC_WRITE]),
            ("group", &[WC_SEND]),
        ],
    );
}

#[test]
fn fuzzed_packets() {
    let xrc = Vec::from_iter((0xa0..=0xb4).chain([0xb6, 0xb7, 0xbc, 0xbd]));
    survives_noise(
        "packets",
        &[
            ("packet", &[0x1c, 0x1d]),
            ("packet", &xrc),
            ("group packet", &[0x64]),
            ("completion", &[WC_FLUSH, WC_ATOMIC_WRITE]),
            ("xrc", &[WC_SEND, WC_RECV, WC_RDMA_WRITE, WC_RDMA_READ]),
        ],
    );
}

#[test]
fn fuzzed_efa() {
    survives_noise("efa", &[]);
}
