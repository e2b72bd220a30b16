// SPDX-License-Identifier: GPL-2.0

//! What stands in for the kernel's `bitfield!` and `register!` outside the kernel.

/// Declares a structure with a member for each field of a word.
macro_rules! bitfield {
    (
        $(#[$meta:meta])*
        pub struct $name:ident($word:ident) {
            $($(#[$doc:meta])* $high:literal:$low:literal $field:ident $(=> $type:ident)?;)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$doc])* pub $field: crate::abi::bitfield!(@type $($type)? $word),)+
        }

        impl $name {
            /// Unpacks a word. Its bits outside the fields are lost.
            pub const fn from_raw(word: $word) -> Self {
                Self {$(
                    $field: {
                        let bits = (word >> $low) & crate::abi::bitfield!(@max $word $high $low);
                        crate::abi::bitfield!(@convert bits $($type)?)
                    },
                )+}
            }

            /// Packs a word. A value that is too wide for its field loses its high bits.
            pub const fn into_raw(self) -> $word {
                $(((self.$field as $word & crate::abi::bitfield!(@max $word $high $low)) << $low))|+
            }
        }
    };

    (@type $type:ident $($otherwise:ident)?) => { $type };

    (@max $word:ident $high:literal $low:literal) => {
        $word::MAX >> ($word::BITS - 1 - ($high - $low))
    };

    (@convert $bits:ident bool) => { $bits != 0 };
    (@convert $bits:ident $($type:ident)?) => { $bits $(as $type)? };
}

pub(crate) use bitfield;

/// Declares a register's value. A device model finds the register by the constant for its offset.
macro_rules! register {
    ($(#[$meta:meta])* pub $name:ident($word:ident) @ $offset:literal { $($fields:tt)+ }) => {
        crate::abi::bitfield! { $(#[$meta])* pub struct $name($word) { $($fields)+ } }
    };
}

pub(crate) use register;
