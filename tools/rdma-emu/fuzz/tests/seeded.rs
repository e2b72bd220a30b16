// SPDX-License-Identifier: GPL-2.0

//! A short run of each target on seeded noise, which needs no fuzzer.

use rdma_emu_fuzz::TARGETS;

const INPUTS: u64 = 1000;

fn survives_noise(name: &str) {
    let (_, target) = TARGETS.iter().find(|target| target.0 == name).unwrap();
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..INPUTS {
        let mut bytes = [0; 1024];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let reach = std::panic::catch_unwind(|| target(&bytes));
        let reach = reach.unwrap_or_else(|_| panic!("{name} fails with seed {seed}"));
        (accepted, refused) = (accepted + reach.accepted, refused + reach.refused);
    }
    assert!(
        accepted > INPUTS && refused > INPUTS,
        "{name} is too shallow: {accepted} accepted, {refused} refused"
    );
}

#[test]
fn fuzzed_registers() {
    survives_noise("registers");
}

#[test]
fn fuzzed_commands() {
    survives_noise("commands");
}

#[test]
fn fuzzed_rings() {
    survives_noise("rings");
}

#[test]
fn fuzzed_packets() {
    survives_noise("packets");
}

#[test]
fn fuzzed_efa() {
    survives_noise("efa");
}
