// SPDX-License-Identifier: GPL-2.0

//! The interfaces to the device and to the userspace provider.
//!
//! A constant has its C name without `PVRDMA_`, and a structure gives its C name without `pvrdma_`.
//! A test defines the two macros differently, to check every value and offset against the C headers.

/// Declares structures that are copied to and from the device, or userspace.
macro_rules! layouts {
    ($(
        $(#[$meta:meta])*
        struct $name:ident $(= $c_name:literal)? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )+) => {$(
        $(#[$meta])*
        $(#[doc(alias = $c_name)])?
        #[derive(Clone, Copy, Default)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
        #[repr(C)]
        pub(crate) struct $name {
            $($(#[$field_meta])* pub(crate) $field: $type,)*
        }
    )+};
}

/// Declares constants that the C headers have too.
macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr;)+) => {
        $($(#[$meta])* pub(crate) const $name: $type = $value;)+
    };
}

mod commands;
mod device;
mod extensions;
mod queues;
mod user;

pub(crate) use self::{
    commands::*,
    device::*,
    extensions::*,
    queues::*,
    user::*, //
};
