// SPDX-License-Identifier: GPL-2.0

//! The protocols that let a side sleep, under `loom`, which tries the orders of their steps and the
//! stale values that a load may see. It needs atomics of its own, so these restate the accesses.
//!
//! Each model is also run with one step left out, and must then lose a wakeup.

mod arming;
mod quiet_doorbells;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Tells whether `holds` returns true in every execution.
fn always(holds: impl Fn() -> bool + Send + Sync + 'static) -> bool {
    let verdict = Arc::new(AtomicBool::new(true));
    let so_far = verdict.clone();
    loom::model(move || _ = so_far.fetch_and(holds(), Relaxed));
    verdict.load(Relaxed)
}
