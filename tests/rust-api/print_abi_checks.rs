// SPDX-License-Identifier: GPL-2.0

//! Prints C that compiles only if a driver's layouts and constants are those of the C headers.

#![allow(dead_code)]

/// How a driver's names relate to those of C.
struct Driver {
    prefix: &'static str,
    /// The size of the header that a Rust structure leaves out.
    header_size: fn(&str) -> usize,
}

/// `c_name` is a structure's name, or the path to a member of one.
fn print_layout(driver: &Driver, c_name: &str, size: usize, fields: &[(&str, usize, usize)]) {
    let prefix = driver.prefix;
    let c_type = match c_name.split_once('.') {
        Some((outer, member)) => format!("typeof(((struct {prefix}{outer} *)0)->{member})"),
        None => format!("struct {prefix}{c_name}"),
    };
    let start = (driver.header_size)(c_name);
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
        $(#[repr(C)] pub(crate) struct $name { $($field: $type,)* })+

        pub(crate) fn print_layouts(driver: &crate::Driver) {
            $(crate::print_layout(driver, $c_name, size_of::<$name>(), &[
                $((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*
            ]);)+
        }
    };
}

macro_rules! constants {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $value:expr;)+) => {
        pub(crate) fn print_constants(driver: &crate::Driver) {
            let prefix = driver.prefix.to_uppercase();
            $(
                let value: $type = $value;
                println!("static_assert((u32){prefix}{} == {value}U);", stringify!($name));
            )+
        }
    };
}

/// Declares a module of the files that are listed, with a function that prints their checks.
macro_rules! abi {
    ($name:ident, $path:literal, $($file:ident)+) => {
        #[path = $path]
        mod $name {
            $(mod $file;)+

            pub(crate) fn print(driver: &crate::Driver) {
                $($file::print_constants(driver); $file::print_layouts(driver);)+
            }
        }
    };
}

abi!(pvrdma, "../../drivers/infiniband/hw/vmw_pvrdma_rust/abi", commands device queues user);
abi!(efa, "../../drivers/infiniband/hw/efa_rust/abi", commands features queues registers user);

fn main() {
    println!("#include <pvrdma.h>");
    println!("#include <rdma/vmw_pvrdma_rust-abi.h>");
    pvrdma::print(&Driver {
        prefix: "pvrdma_",
        header_size: |name| 16 * usize::from(name.starts_with("cmd_") && !name.ends_with("_hdr")),
    });

    println!("#include <efa.h>");
    println!("#include <efa_regs_defs.h>");
    efa::print(&Driver {
        prefix: "efa_",
        header_size: |name| {
            8 * usize::from(
                name.starts_with("admin_") && name.ends_with("_resp") && !name.contains("mmio"),
            )
        },
    });
}
