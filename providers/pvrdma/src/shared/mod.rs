// SPDX-License-Identifier: GPL-2.0

//! What threads share with each other and with the device.

mod buffer;
mod doorbell;
mod lock;
mod ring;

pub use buffer::{Allocator, Buffer};
pub use doorbell::{Doorbell, DoorbellPage};
pub use lock::Lock;
pub use ring::{CompletionRing, Shape, WorkRing};
