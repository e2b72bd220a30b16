// SPDX-License-Identifier: GPL-2.0

//! Prints C that compiles only if the driver's layouts and constants are those of the C headers.

#![allow(dead_code)]

/// Commands and responses follow a header, which the Rust structures leave out.
fn header_size(c_name: &str) -> usize {
    if c_name.starts_with("cmd_") && !c_name.ends_with("_hdr") {
        16
    } else {
        0
    }
}

/// `c_name` is a structure's name, or the path to a member of one.
fn print_layout(c_name: &str, size: usize, fields: &[(&str, usize, usize)]) {
    let c_type = match c_name.split_once('.') {
        Some((outer, member)) => format!("typeof(((struct pvrdma_{outer} *)0)->{member})"),
        None => format!("struct pvrdma_{c_name}"),
    };
    let start = header_size(c_name);
    let end = start + size;
    println!("static_assert(sizeof({c_type}) == ALIGN({end}, __alignof__({c_type})));");
    for (field, offset, size) in fields {
        let (field, offset) = (field.trim_start_matches("r#"), start + offset);
        println!("static_assert(offsetof({c_type}, {field}) == {offset});");
        println!("static_assert(sizeof_field({c_type}, {field}) == {size});");
    }
}

macro_rules! layouts {
    ($(
        $(#[$meta:meta])*
        struct $name:ident = $c_name:literal {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )+) => {
        $(#[repr(C)] struct $name { $($field: $type,)* })+

        pub(crate) fn print_layouts() {
            $(crate::print_layout($c_name, size_of::<$name>(), &[
                $((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*
            ]);)+
        }
    };
}

macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr;)+) => {
        pub(crate) fn print_constants() {
            $(
                let value: $type = $value;
                println!("static_assert((u32)PVRDMA_{} == {value}U);", stringify!($name));
            )+
        }
    };
}

#[path = "../../../drivers/infiniband/hw/vmw_pvrdma_rust/abi"]
mod abi {
    pub(crate) mod commands;
    pub(crate) mod device;
    pub(crate) mod queues;
    pub(crate) mod user;
}

fn main() {
    println!("#include <pvrdma.h>");
    println!("#include <rdma/vmw_pvrdma_rust-abi.h>");
    abi::commands::print_constants();
    abi::commands::print_layouts();
    abi::device::print_constants();
    abi::device::print_layouts();
    abi::queues::print_constants();
    abi::queues::print_layouts();
    abi::user::print_constants();
    abi::user::print_layouts();
}
