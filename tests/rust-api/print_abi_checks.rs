// SPDX-License-Identifier: GPL-2.0

//! Prints C that compiles only if all that `abi/` declares agrees with the C headers.
//!
//! It reads those files with macros of its own in place of those in `abi/macros.rs`.

#![allow(dead_code, unreachable_pub, unused_imports)]

/// How the names of a device's interface relate to those of C.
struct Device {
    prefix: &'static str,
    /// The size of the header that a Rust structure leaves out.
    header_size: fn(&str) -> usize,
}

impl Device {
    fn constant(&self, name: &str) -> String {
        format!("{}{name}", self.prefix).to_uppercase()
    }

    /// `c_name` is a structure's name, or the path to a member of one.
    fn print_layout(&self, c_name: &str, size: usize, fields: &[(&str, usize, usize)]) {
        let prefix = self.prefix;
        let c_type = match c_name.split_once('.') {
            Some((outer, member)) => format!("typeof(((struct {prefix}{outer} *)0)->{member})"),
            None => format!("struct {prefix}{c_name}"),
        };
        let header = (self.header_size)(c_name);
        let end = header + size;
        println!("static_assert(sizeof({c_type}) == ALIGN({end}, __alignof__({c_type})));");
        for &(field, offset, size) in fields {
            let (offset, size) = match field {
                // What a structure extends has the header in it.
                "base" => (offset, header + size),
                _ => (header + offset, size),
            };
            let field = field.trim_start_matches("r#");
            println!("static_assert(offsetof({c_type}, {field}) == {offset});");
            println!("static_assert(sizeof_field({c_type}, {field}) == {size});");
        }
    }
}

/// A value of 32 bits is compared as such, since an enum in C can make its top bit a sign.
fn print_value(c_value: &str, value: impl std::fmt::Display) {
    println!("static_assert((u32)({c_value}) == {value}ULL);");
}

/// For a file that declares nothing of a kind.
mod nothing {
    pub(crate) fn print_constants(_: &crate::Device) {}
    pub(crate) fn print_bitfields(_: &crate::Device) {}
    pub(crate) fn print_registers(_: &crate::Device) {}
    pub(crate) fn print_layouts(_: &crate::Device) {}
}

macro_rules! modules {
    ($($name:ident),+) => {
        $(mod $name;)+

        pub use self::{$($name::*),+};

        pub(crate) fn print(device: &crate::Device) {
            use crate::nothing::*;
            $({
                use self::$name::*;
                print_constants(device);
                print_bitfields(device);
                print_registers(device);
                print_layouts(device);
            })+
        }
    };
}

macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr $(=> $c_value:literal)?;)+) => {
        $(pub const $name: $type = $value;)+

        pub(crate) fn print_constants(device: &crate::Device) {
            $(crate::print_value([$($c_value,)? &device.constant(stringify!($name))][0], $name);)+
        }
    };
}

macro_rules! bitfields {
    ($(
        $(#[$meta:meta])*
        struct $name:ident($word:ident) {$(
            $(#[doc = $doc:literal])*
            $high:literal:$low:literal $field:ident
            $(=> $type:ident)? $(as $mask:ident)? $(= $c_mask:literal)?;
        )+}
    )+) => {
        $($($(pub const $mask: $word = ((2u128 << $high) - (1 << $low)) as $word;)?)+)+

        pub(crate) fn print_bitfields(device: &crate::Device) {
            $($(
                $(crate::print_value(&device.constant(stringify!($mask)), $mask);)?
                $(crate::print_value(&device.constant($c_mask), (2u128 << $high) - (1 << $low));)?
            )+)+
        }
    };
}

macro_rules! registers {
    ($(
        $(#[$meta:meta])*
        struct $name:ident($word:ident) @ $offset:literal as $offset_name:ident $fields:tt
    )+) => {
        pub(crate) fn print_registers(device: &crate::Device) {
            constants! { $($offset_name: usize = $offset;)+ }
            bitfields! { $(struct $name($word) $fields)+ }
            print_constants(device);
            print_bitfields(device);
        }
    };
}

macro_rules! layouts {
    ($(
        $(#[$meta:meta])*
        struct $name:ident = $c_name:literal {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )+) => {
        $(#[repr(C)] pub struct $name { $(pub $field: $type,)* })+

        pub(crate) fn print_layouts(device: &crate::Device) {
            $(device.print_layout($c_name, size_of::<$name>(), &[
                $((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*
            ]);)+
        }
    };
}

#[path = "../../abi/efa/efa.rs"]
mod efa;
#[path = "../../abi/pvrdma/pvrdma.rs"]
mod pvrdma;

const PVRDMA: Device = Device {
    prefix: "pvrdma_",
    header_size: |name| 16 * usize::from(name.starts_with("cmd_") && !name.ends_with("_hdr")),
};

const EFA: Device = Device {
    prefix: "efa_",
    header_size: |name| {
        8 * usize::from(
            name.starts_with("admin_") && name.ends_with("_resp") && !name.contains("mmio"),
        )
    },
};

fn main() {
    println!("#include <pvrdma.h>");
    println!("#include <rdma/vmw_pvrdma_ext.h>");
    println!("#include <rdma/vmw_pvrdma_rust-abi.h>");
    pvrdma::print(&PVRDMA);
    for (index, name) in pvrdma::COUNTER_NAMES.iter().enumerate() {
        let name = format!("counter_{}", name.to_string_lossy());
        print_value(&PVRDMA.constant(&name), index);
    }

    println!("#include <efa.h>");
    println!("#include <efa_io_defs.h>");
    println!("#include <efa_regs_defs.h>");
    efa::print(&EFA);
}
