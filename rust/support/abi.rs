// SPDX-License-Identifier: GPL-2.0

//! Declarations of a device's, or userspace's, binary interface.
//!
//! A host program can define the two macros differently, and so check a driver's declarations
//! against C headers.

/// Declares structures that are copied to and from a device, or userspace. None may have padding.
///
/// # Examples
///
/// ```
/// rdma::layouts! {
///     /// The name after the equals sign is that of the C structure, if there is one.
///     struct Sge = "example_sge" {
///         addr: u64,
///         length: u32,
///         lkey: u32,
///     }
/// }
/// ```
#[macro_export]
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
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes)]
        #[derive(zerocopy_derive::Immutable)]
        #[repr(C)]
        pub(crate) struct $name {
            $($(#[$field_meta])* pub(crate) $field: $type,)*
        }
    )+};
}

/// Declares constants that a C header has too.
#[macro_export]
macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr;)+) => {
        $($(#[$meta])* pub(crate) const $name: $type = $value;)+
    };
}
