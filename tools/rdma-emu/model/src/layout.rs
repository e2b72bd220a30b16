// SPDX-License-Identifier: GPL-2.0

//! Macros that declare an ABI, with tests that hold it against the kernel's C headers.
//!
//! Beside the module that uses them must be one named `layout`, which gives tests the text of the
//! `headers()` and the `PREFIX` of the constants in them.

use std::io::Write;
use std::process::{Command, Stdio};

pub use rdma_emu_faults::Field;

/// Declares structures. Each names its C type, and the offset in it where the fields start.
#[macro_export]
macro_rules! structures {
    ($($name:ident = $c_type:literal $(+ $start:literal)? { $($field:ident: $type:ty,)* })*) => {
        $(
            #[doc = concat!("`", $c_type, "`", $(", from byte ", $start, " on",)? ".")]
            #[derive(Clone, Copy, Debug, Default)]
            #[derive(zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes)]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)*
            }

            impl $name {
                /// What a fault can overwrite.
                pub const FIELDS: &[$crate::layout::Field] = &[$($crate::layout::Field::new(
                    stringify!($field),
                    std::mem::offset_of!($name, $field),
                    size_of::<$type>(),
                ),)*];
            }
        )*

        #[test]
        fn structures_match_the_c_headers() {
            let mut claims = Vec::new();
            $(
                let (c_type, start) = ($c_type, 0 $(+ $start)?);
                let (size, align) = (start + size_of::<$name>(), format!("_Alignof({c_type})"));
                claims.push(format!("sizeof({c_type}) == ({size} + {align} - 1) / {align} * {align}"));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    let offset = start + std::mem::offset_of!($name, $field);
                    let size = size_of::<$type>();
                    claims.push(format!("__builtin_offsetof({c_type}, {field}) == {offset}"));
                    claims.push(format!("sizeof((({c_type} *)0)->{field}) == {size}"));
                )*
            )*
            $crate::layout::assert_in_c(&super::layout::headers(), &claims);
        }
    };
}

/// Declares constants, each of which has the same name in C after the prefix.
#[macro_export]
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[test]
        fn constants_match_the_c_headers() {
            $crate::layout::assert_in_c(&super::layout::headers(), &[
                $($(format!("(u32)({}{}) == {}u", super::layout::PREFIX, stringify!($name), $name),)*)*
            ]);
        }
    };
}

/// For tests: returns a file of the kernel tree in `$KERNEL_SOURCE` or `/linux`.
pub fn kernel_file(path: &str) -> String {
    let kernel = std::env::var("KERNEL_SOURCE").unwrap_or("/linux".into());
    let path = format!("{kernel}/{path}");
    std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{path}: {error}; set KERNEL_SOURCE to a kernel tree"))
}

/// For tests: has the C compiler check each claim about `headers`.
pub fn assert_in_c(headers: &str, claims: &[String]) {
    const TYPES: &str = "
        #include <stdint.h>
        typedef uint8_t u8, __u8;
        typedef uint16_t u16, __u16, __be16;
        typedef uint32_t u32, __u32, __be32;
        typedef uint64_t u64, __u64, __be64, __aligned_u64;
        #define __packed __attribute__((packed))
        #define BIT(n) (1u << (n))
        #define GENMASK(high, low) ((2ull << (high)) - (1ull << (low)))
    ";
    let mut source = TYPES.to_owned() + &headers.replace("#include", "//");
    for claim in claims {
        source += &format!("_Static_assert({claim}, \"{claim}\");\n");
    }
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let input = compiler.stdin.as_mut().unwrap();
    input.write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
