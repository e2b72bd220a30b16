// SPDX-License-Identifier: GPL-2.0

//! A libibverbs provider for PVRDMA devices that have the extension `user-queues`.
//!
//! [`ffi`] is what libibverbs calls, and turns C's pointers into references. [`shared`] is what
//! threads and the device share: rings, doorbells and locks. Those two have all the `unsafe`.
//! [`send`], [`receive`] and [`completion`] say what goes into the rings, and [`sanitizer`] what a
//! device is told that looks for misuse.

mod abi;
mod completion;
mod ending;
mod errno;
#[allow(unsafe_code)]
mod ffi;
mod receive;
mod sanitizer;
mod send;
#[allow(unsafe_code)]
mod shared;
#[allow(unsafe_code)]
mod sys;
