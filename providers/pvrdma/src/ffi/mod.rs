// SPDX-License-Identifier: GPL-2.0

//! The boundary to C: a file for each kind of object.
//!
//! # Safety
//!
//! Each `extern "C"` function here may be called only as the manual page of its verb allows. So its
//! pointers are valid for the call, its objects were made by this provider and are alive, and their
//! context is open. Comments name this "the verb's contract".

mod ah;
mod builder;
mod call;
mod context;
mod cq;
mod device;
mod direct;
mod domain;
mod mr;
mod object;
mod poll;
mod post;
mod qp;
mod srq;
