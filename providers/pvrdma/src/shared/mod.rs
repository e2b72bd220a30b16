// SPDX-License-Identifier: GPL-2.0

//! What threads share with each other and with the device, and what a sanitizer needs of them.

mod buffer;
mod doorbell;
mod lock;
mod ring;
mod stack;
mod thread;

pub use buffer::{Allocator, Buffer};
pub use doorbell::{Doorbell, DoorbellPage, NotePort};
pub use lock::Lock;
pub use ring::{CompletionRing, Shape, WorkRing};
pub use stack::Stack;
pub use thread::Moment;
