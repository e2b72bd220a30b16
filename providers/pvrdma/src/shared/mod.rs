// SPDX-License-Identifier: GPL-2.0

//! What threads share with each other and with the device, and their stacks.

mod buffer;
mod doorbell;
mod lock;
mod ring;
mod stack;

pub use buffer::{Allocator, Buffer};
pub use doorbell::{Doorbell, DoorbellPage, NotePort};
pub use lock::Lock;
pub use ring::{CompletionRing, Shape, WorkRing};
pub use stack::Stack;
