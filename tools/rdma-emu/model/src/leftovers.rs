// SPDX-License-Identifier: GPL-2.0

//! What a driver has not destroyed by the time it resets the device.

use std::sync::atomic::{AtomicU64, Ordering};

/// So that a guest cannot fill the host's disk.
const MAX_REPORTS: u64 = 1000;

static REPORTS: AtomicU64 = AtomicU64::new(0);

/// Logs the kinds that have objects, if any has. After an orderly removal that is a leak.
pub fn report_leftovers(counts: &[(&str, usize)]) {
    let left = counts.iter().filter(|(_, count)| *count > 0);
    let left = Vec::from_iter(left.map(|(kind, count)| format!("{kind} {count}")));
    if !left.is_empty() && REPORTS.fetch_add(1, Ordering::Relaxed) < MAX_REPORTS {
        log::warn!("reset with objects left: {}", left.join(", "));
    }
}
