// SPDX-License-Identifier: GPL-2.0

//! Rust types for the core's enumerations and flags.

/// Declares an enum whose variants stand for constants of a C enum.
macro_rules! c_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $constant:ident,)+
        }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $(#[$meta])*
        #[repr(u32)]
        pub enum $name {
            $($(#[$variant_meta])* $variant = $crate::bindings::$constant,)+
        }

        #[allow(dead_code)] // Most values travel in one direction only.
        impl $name {
            #[inline]
            pub(crate) fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $($crate::bindings::$constant => Some(Self::$variant),)+
                    _ => None,
                }
            }

            #[inline]
            pub(crate) const fn as_raw(self) -> u32 {
                self as u32
            }
        }
    };
}

/// Declares a set of flags, and the enum of its members, for constants of a C enum.
macro_rules! c_flags {
    (
        $(#[$set_meta:meta])*
        pub struct $set:ident;

        $(#[$flag_meta:meta])*
        pub enum $flag:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $constant:ident,)+
        }
    ) => {
        ::kernel::impl_flags!(
            $(#[$set_meta])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $set(u32);

            $(#[$flag_meta])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            #[non_exhaustive]
            pub enum $flag {
                // CAST: The flags that we name are in the low 32 bits, whatever the enum's type.
                $($(#[$variant_meta])* $variant = $crate::bindings::$constant as u32,)+
            }
        );

        #[allow(dead_code)] // Some sets only travel to the core.
        impl $set {
            /// Keeps the flags that have a name.
            #[inline]
            pub(crate) fn from_raw(raw: ::kernel::ffi::c_int) -> Self {
                Self(raw as u32 & Self::all_bits())
            }

            #[inline]
            pub(crate) fn as_raw(self) -> ::kernel::ffi::c_int {
                self.0 as ::kernel::ffi::c_int
            }
        }
    };
}
