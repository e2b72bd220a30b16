// SPDX-License-Identifier: GPL-2.0

//! The macros that declare a device's interface.
//!
//! A crate includes this file and then the device's, both inside its module `abi`. That module must
//! also have the macros `bitfield!` and `register!`, in the kernel's syntax.
//!
//! What the macros declare names its counterpart in C, without the device's prefix. A test holds
//! the two against each other.

/// Declares the files of an interface, and gathers their items.
macro_rules! modules {
    ($($name:ident),+) => {
        $(mod $name;)+

        pub use self::{$($name::*),+};
    };
}

/// Declares constants. One that C knows by another name ends in `=> "its expression in C"`.
macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr $(=> $c_value:literal)?;)+) => {
        $($(#[$meta])* pub const $name: $type = $value;)+
    };
}

/// Declares words that are packed with fields.
///
/// A field that ends in `as MASK` also declares that constant, which C has too. One that ends in
/// `= "MASK"` only names C's.
macro_rules! bitfields {
    ($(
        $(#[$meta:meta])*
        struct $name:ident($word:ident) {$(
            $(#[doc = $doc:literal])*
            $high:literal:$low:literal $field:ident
            $(=> $type:ident)? $(as $mask:ident)? $(= $c_mask:literal)?;
        )+}
    )+) => {$(
        crate::abi::bitfield! {
            $(#[$meta])*
            pub struct $name($word) {
                $($(#[doc = $doc])* $high:$low $field $(=> $type)?;)+
            }
        }

        $($(pub const $mask: $word = mask!($word, $high, $low);)?)+
    )+};
}

/// Declares registers that a driver reaches by MMIO, with fields as in `bitfields!`.
///
/// The name after each offset is that of a constant for it, which C has too.
macro_rules! registers {
    ($(
        $(#[$meta:meta])*
        struct $name:ident($word:ident) @ $offset:literal as $offset_name:ident {$(
            $(#[doc = $doc:literal])*
            $high:literal:$low:literal $field:ident
            $(=> $type:ident)? $(as $mask:ident)? $(= $c_mask:literal)?;
        )+}
    )+) => {$(
        crate::abi::register! {
            $(#[$meta])*
            #[allow(non_upper_case_globals, reason = "the location is named after the type")]
            pub $name($word) @ $offset {
                $($(#[doc = $doc])* $high:$low $field $(=> $type)?;)+
            }
        }

        pub const $offset_name: usize = $offset;
        $($(pub const $mask: $word = mask!($word, $high, $low);)?)+
    )+};
}

macro_rules! mask {
    ($word:ident, $high:literal, $low:literal) => {
        ($word::MAX >> ($word::BITS - 1 - $high)) & ($word::MAX << $low)
    };
}

/// Declares structures that are copied to and from a device, or userspace. None may have padding.
macro_rules! layouts {
    ($(
        $(#[$meta:meta])*
        struct $name:ident = $c_name:literal {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )+) => {$(
        $(#[$meta])*
        #[doc(alias = $c_name)]
        #[derive(Clone, Copy, Debug, Default)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes)]
        #[derive(zerocopy_derive::Immutable)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $name {
            /// The name, offset and size of each field.
            pub const FIELDS: &[(&str, usize, usize)] = &[$(
                (stringify!($field), core::mem::offset_of!($name, $field), size_of::<$type>()),
            )*];
        }
    )+};
}
