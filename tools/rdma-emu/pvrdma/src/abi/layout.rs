// SPDX-License-Identifier: GPL-2.0

//! Macros that declare the ABI, and the test that holds it against the kernel's C headers.

/// Declares structures. Each names its C type, and the offset in it where the fields start.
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
            $crate::abi::layout::assert_in_c(&claims);
        }
    };
}

/// Declares constants, each of which has the same name in C after `PVRDMA_`.
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[test]
        fn constants_match_the_c_headers() {
            $crate::abi::layout::assert_in_c(&[
                $($(format!("(u32)(PVRDMA_{}) == {}u", stringify!($name), $name),)*)*
            ]);
        }
    };
}

pub(super) use {constants, structures};

/// Has the C compiler check each claim, against the kernel tree in `$KERNEL_SOURCE` or `/linux`.
#[cfg(test)]
pub(crate) fn assert_in_c(claims: &[String]) {
    const TYPES: &str = "
        #include <stdint.h>
        typedef uint8_t u8, __u8;
        typedef uint16_t u16, __u16, __be16;
        typedef uint32_t u32, __u32, __be32;
        typedef uint64_t u64, __u64, __be64, __aligned_u64;
        #define BIT(n) (1u << (n))
    ";
    let kernel = std::env::var("KERNEL_SOURCE").unwrap_or("/linux".into());
    let driver = format!("{kernel}/drivers/infiniband/hw/vmw_pvrdma");
    let read = |path: String| {
        std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{path}: {error}; set KERNEL_SOURCE to a kernel tree"))
    };
    let verbs = read(format!("{driver}/pvrdma_verbs.h"));
    // The function prototypes at the end of this header would need the rest of the kernel.
    let (verb_types, _) = verbs.split_once("\nint pvrdma_").unwrap();
    let headers = [
        read(format!("{kernel}/include/uapi/rdma/vmw_pvrdma-abi.h")),
        format!("{verb_types}\n#endif\n"),
        read(format!("{driver}/pvrdma_dev_api.h")),
    ];

    let mut source = TYPES.to_owned() + &headers.concat().replace("#include", "//");
    for claim in claims {
        source += &format!("_Static_assert({claim}, \"{claim}\");\n");
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = std::process::Command::new("cc");
    let output = compiler
        .arg("-fsyntax-only")
        .arg(file.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
