// SPDX-License-Identifier: GPL-2.0

//! What threads share with each other and with the device, and what a sanitizer needs of them.

mod buffer;
mod doorbell;
mod lock;
mod ring;
mod stack;
mod thread;

pub use buffer::{Allocator, Buffer};
pub use doorbell::{Doorbell, DoorbellPage, NotePort, Pauses};
pub use lock::{Lock, locked};
pub use ring::{CompletionRing, Shape, WorkRing};
pub use stack::Stack;
pub use thread::Moment;

#[cfg(not(target_arch = "x86_64"))]
compile_error!("the provider has only x86-64's barriers for a device");

/// Orders all accesses before it and after it, as the device sees them.
fn full_barrier() {
    // Newer compilers make the portable fence a locked instruction. TCG takes that for a plain one
    // in a guest with one CPU, although the device runs beside it.
    // SAFETY: Every x86-64 processor has this instruction.
    unsafe { std::arch::x86_64::_mm_mfence() }
}
