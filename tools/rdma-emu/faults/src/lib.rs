// SPDX-License-Identifier: GPL-2.0

//! Seeded, repeatable fault injection. It knows no device.
//!
//! A device model declares each [`Kind`] of fault as a `static`, and calls [`Faults::fire`] at
//! every occasion for one. A user sets rules such as `loss,chance=0.01`, which pick the occasions.
//! The kinds that suit every device are in [`wire`] and [`interrupts`].
//! `Documentation/faults.rst` is the user's view.

pub mod control;
mod faults;
pub mod interrupts;
mod kind;
mod rule;
pub mod wire;

pub use faults::Faults;
pub use kind::{Field, Kind, Target};
pub use rule::{Hit, RuleError};
