// SPDX-License-Identifier: GPL-2.0

//! Generates the bindings to libibverbs. Its headers for providers are only in rdma-core's source,
//! whose directory `RDMA_CORE_SOURCE` names.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = "RDMA_CORE_SOURCE";

/// What rdma-core's own build puts under `infiniband/`.
const HEADERS: [&str; 6] = [
    "libibverbs/cmd_ioctl.h",
    "libibverbs/driver.h",
    "libibverbs/kern-abi.h",
    "libibverbs/verbs.h",
    "libibverbs/verbs_api.h",
    "kernel-headers/rdma/ib_user_ioctl_verbs.h",
];

const CONFIG: &str = "\
#define HAVE_BUILTIN_TYPES_COMPATIBLE_P 1
#define HAVE_STATEMENT_EXPR 1
#define HAVE_TYPEOF 1
";

fn read(path: PathBuf) -> Result<String> {
    Ok(fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?)
}

fn setting<'a>(cmake: &'a str, name: &str) -> Result<&'a str> {
    let start = format!("set({name} \"");
    let value = cmake
        .lines()
        .find_map(|line| line.strip_prefix(&start)?.strip_suffix("\")"));
    Ok(value.ok_or(format!("rdma-core's CMakeLists.txt does not set {name}"))?)
}

fn lay_out_headers(source: &Path, include: &Path) -> Result {
    for directory in ["infiniband", "kernel-abi"] {
        fs::create_dir_all(include.join(directory))?;
    }
    for header in HEADERS {
        let name = Path::new(header).file_name().ok_or(header)?;
        fs::write(
            include.join("infiniband").join(name),
            read(source.join(header))?,
        )?;
    }
    fs::write(include.join("config.h"), CONFIG)?;
    // kern-abi.h wants a macro for each of the kernel's structures, which repeats it unnamed.
    let mut macros = String::new();
    let header = read(source.join("kernel-headers/rdma/ib_user_verbs.h"))?;
    for definition in header.split("\nstruct ").skip(1) {
        let (name, rest) = definition.split_once(" {").ok_or(definition)?;
        let (fields, _) = rest.split_once("\n}").ok_or(definition)?;
        writeln!(
            macros,
            "#define _STRUCT_{name} struct {{{}}}",
            fields.replace('\n', " ")
        )?;
    }
    Ok(fs::write(
        include.join("kernel-abi/ib_user_verbs.h"),
        macros,
    )?)
}

fn main() -> Result {
    println!("cargo::rerun-if-env-changed={SOURCE}");
    println!("cargo::rerun-if-changed=pvrdmadv.h");
    let source = env::var_os(SOURCE).ok_or(format!("set {SOURCE} to rdma-core's source tree"))?;
    let (source, out) = (PathBuf::from(source), PathBuf::from(env::var("OUT_DIR")?));
    println!(
        "cargo::rerun-if-changed={}",
        source.join("CMakeLists.txt").display()
    );
    let cmake = read(source.join("CMakeLists.txt"))?;
    let (version, private_abi) = (
        setting(&cmake, "PACKAGE_VERSION")?,
        setting(&cmake, "IBVERBS_PABI_VERSION")?,
    );

    lay_out_headers(&source, &out)?;
    let status = Command::new("bindgen")
        .args([
            "pvrdmadv.h",
            "--rust-target=1.85",
            "--rust-edition=2024",
            "--wrap-unsafe-ops",
        ])
        .args([
            "--with-derive-default",
            "--no-derive-debug",
            "--no-prepend-enum-name",
        ])
        .args(["--no-doc-comments", "--no-layout-tests", "--formatter=none"])
        .arg("--allowlist-item=_?(ibv|IBV|verbs|VERBS|ib_uverbs|pvrdmadv|rdma_driver)_.*")
        .arg("--blocklist-function=pvrdmadv_.*")
        .arg("--output")
        .arg(out.join("bindings.rs"))
        .args(["--", "-include", "infiniband/driver.h"])
        .arg(format!("-DIBVERBS_PABI_VERSION={private_abi}"))
        .args(
            [&out, &source, &source.join("kernel-headers")]
                .into_iter()
                .flat_map(|it| [Path::new("-I"), it]),
        )
        .status()
        .map_err(|error| format!("cannot run bindgen: {error}"))?;
    if !status.success() {
        return Err("bindgen failed".into());
    }
    fs::write(
        out.join("register.rs"),
        format!("pub use verbs_register_driver_{private_abi} as verbs_register_driver;\n"),
    )?;

    println!("cargo::rustc-env=RDMA_CORE_VERSION={version}");
    println!("cargo::rustc-link-lib=ibverbs");
    // libibverbs keeps a pointer into us, which must outlast a program's dlclose().
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpvrdma.so.1,-z,nodelete");
    Ok(())
}
