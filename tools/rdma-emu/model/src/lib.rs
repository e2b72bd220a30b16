// SPDX-License-Identifier: GPL-2.0

//! What the device models share: objects by handle, and refusals.

mod handles;
mod leftovers;
mod refusal;

pub use handles::Handles;
pub use leftovers::report_leftovers;
pub use refusal::{Refusal, ensure, report_unsupported};
