// SPDX-License-Identifier: GPL-2.0

//! The numbers of queue pairs that are being destroyed.
//!
//! The device frees a number before the provider removes the completions that carry it. A new queue
//! pair with that number would lose its own with them. It cannot wait for a lock either, since
//! destroying lasts until the program has acknowledged the old one's events.

use std::sync::Mutex;

use crate::shared::locked;

#[derive(Default)]
pub struct EndingQps(Mutex<Vec<u32>>);

impl EndingQps {
    /// Has `number` among them while `destroy` runs.
    pub fn during<R>(&self, number: u32, destroy: impl FnOnce() -> R) -> R {
        locked(&self.0).push(number);
        let outcome = destroy();
        let mut numbers = locked(&self.0);
        if let Some(place) = numbers.iter().position(|it| *it == number) {
            numbers.swap_remove(place);
        }
        outcome
    }

    pub fn contains(&self, number: u32) -> bool {
        locked(&self.0).contains(&number)
    }
}
