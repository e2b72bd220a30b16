// SPDX-License-Identifier: GPL-2.0

//! What needs simulated time or a process that lies. Real programs in guests test the rules.

use std::time::Instant;

use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_sanitizer::{Checks, Journal, Oversight};

use crate::driver::{Driver, OPTIONS, Qp, wqe};

fn sanitized(seed: u64, off: Checks) -> (Driver, Journal) {
    let oversight = Oversight {
        seed: Some(seed),
        off,
        ..Default::default()
    };
    let mut driver = Driver::probe_under(OPTIONS, oversight.clone()).activate(Features::all());
    driver.become_user(1);
    (driver, oversight.journal)
}

fn note(driver: &mut Driver, kind: u32, words: &[u32]) {
    words
        .iter()
        .for_each(|&word| driver.doorbell(UAR_NOTE_WORD_OFFSET, word));
    driver.doorbell(UAR_NOTE_END_OFFSET, kind);
}

/// Returns the rules that were broken, with how often.
fn findings(journal: &Journal) -> Vec<(String, u64)> {
    let entries = journal.take().into_iter();
    entries
        .filter_map(|it| Some((it["rule"].as_str()?.into(), it["count"].as_u64()?)))
        .collect()
}

fn post_overlapping(driver: &mut Driver, qp: Qp, count: usize) {
    (0..count).for_each(|_| driver.post_receive(qp.receive));
    driver.doorbell(UAR_QP_OFFSET, qp.handle | UAR_QP_RECV);
}

#[test]
fn a_seed_fixes_the_numbers() {
    let numbers = |seed, off| {
        let (mut driver, _) = sanitized(seed, off);
        (driver.open(QPT_RC).number, driver.buffer.lkey >> 8)
    };
    let [first, again, other] = [1, 1, 2].map(|seed| numbers(seed, Checks::empty()));
    assert!(first == again && first.0 != other.0 && first.1 != other.1);
    assert_eq!(numbers(1, Checks::NUMBERS), (2, 1));
}

#[test]
fn a_send_starts_late_and_completes_later() {
    let (mut driver, _) = sanitized(1, Checks::empty());
    let qp = driver.open(QPT_RC);
    driver.post_receive(qp.receive);
    driver.push(
        qp.send,
        wqe(WR_SEND, ()),
        Sge {
            length: 8,
            ..driver.buffer
        },
    );
    let Driver { device, bus, .. } = &mut driver;
    let doorbell = (PAGE_SIZE + UAR_QP_OFFSET) as u64;
    rdma_emu_pci::Function::write(
        device,
        bus,
        crate::driver::DOORBELL_BAR,
        doorbell,
        qp.handle | UAR_QP_SEND,
    );

    // The number of completions after each timer.
    let (mut now, mut counts) = (Instant::now(), Vec::new());
    while counts.iter().sum::<usize>() < 2 {
        let Driver {
            device, bus, wire, ..
        } = &mut driver;
        device.run(bus, wire, now);
        while device.has_work(wire) {
            device.run(bus, wire, now);
        }
        now = device.deadline().unwrap_or(now);
        counts.push(driver.poll().len());
    }
    assert_eq!(counts, [0, 0, 1, 1]);
}

#[test]
fn a_rule_is_counted_unless_it_is_off() {
    for (off, wanted) in [
        (Checks::DELAYS, vec![("overlap".into(), 2)]),
        (Checks::OVERLAP, vec![]),
    ] {
        let (mut driver, journal) = sanitized(1, off);
        let qp = driver.open(QPT_RC);
        post_overlapping(&mut driver, qp, 3);
        assert_eq!(findings(&journal), wanted);
    }
}

#[test]
fn a_note_cannot_concern_another_process() {
    for (is_own, wanted) in [(true, 1), (false, 0)] {
        let (mut driver, journal) = sanitized(1, Checks::OVERLAP);
        let (qp, key) = (driver.open(QPT_RC), driver.buffer.lkey);
        post_overlapping(&mut driver, qp, 1);
        if !is_own {
            driver.become_user(2);
        }
        note(&mut driver, NOTE_QP_SIZES, &[qp.handle, 1, 1]);
        note(&mut driver, NOTE_DESTROY_REGION, &[key, 0]);
        driver.context = 1;
        post_overlapping(&mut driver, qp, 1);
        assert_eq!(findings(&journal).len(), 2 * wanted);
    }
}

#[test]
fn the_journal_has_a_limit_and_still_counts() {
    let (mut driver, journal) = sanitized(1, Checks::empty());
    for name in 0..300u64 {
        driver.become_user(2 + name);
        note(
            &mut driver,
            NOTE_PROCESS,
            &[
                1,
                u32::from_le_bytes(format!("{name:4}").as_bytes().try_into().unwrap()),
            ],
        );
        let qp = driver.open(QPT_RC);
        post_overlapping(&mut driver, qp, 2);
    }
    let found = findings(&journal);
    assert_eq!(
        (found.len(), found.iter().map(|it| it.1).sum()),
        (257, 300u64)
    );
}
