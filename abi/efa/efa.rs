// SPDX-License-Identifier: GPL-2.0

//! The interfaces between an EFA device, its driver and its userspace provider.
//!
//! Names in C have the prefix `EFA_` or `efa_`, which is left out here.

modules!(admin, commands, features, queues, registers, statistics, user);
