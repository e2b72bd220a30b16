// SPDX-License-Identifier: GPL-2.0

//! The interfaces between a PVRDMA device, its driver and its userspace provider.
//!
//! Names in C have the prefix `PVRDMA_` or `pvrdma_`, which is left out here.

modules!(commands, device, extensions, notes, processes, queues, user);
