# SPDX-License-Identifier: GPL-2.0
"""`make rust-analyzer`: the kernel's description of its crates, with ours added."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from rdma_vm.provision import cache, checkout, kernels, modules, root, sandbox
from rdma_vm.provision.kernel import Kernel
from rdma_vm.provision.step import Step

_Crate = dict[str, Any]

_WORK = checkout.BUILD / "rust-analyzer"
_DRIVERS = ("drivers/infiniband/hw/*", "samples/*", "tests/drivers/*")
_PRELUDE = ("kernel", "pin_init", "zerocopy", "zerocopy_derive")


def _describe_kernel(tree: Path, linux: Kernel) -> dict[str, Any]:
    with cache.locked(_WORK):
        # As for an external module, which leaves the kernel's directory alone.
        make = ["make", "-C", sandbox.KERNEL_BUILD, f"M={sandbox.OUTPUT}", "rust-analyzer"]
        Step("describing the kernel's crates", _WORK / "log").run(
            sandbox.command(tree, make, read=linux.mounts, write={sandbox.OUTPUT: _WORK})
        )
        text = (_WORK / "rust-project.json").read_text()
    places = {**linux.mounts, "/usr": tree / "usr"}
    pattern = f'"({"|".join(places)})(?=[/"])'
    project: dict[str, Any] = json.loads(
        re.sub(pattern, lambda found: json.dumps(str(places[found[1]]))[:-1], text)
    )
    return project


def _sysroot(tree: Path) -> Path:
    """Returns a place where rust-analyzer finds the compiler's server, able to run on the host."""
    server, libraries = "libexec/rust-analyzer-proc-macro-srv", "lib/x86_64-linux-gnu"
    loader = f"{tree}/usr/{libraries}/ld-linux-x86-64.so.2"
    line = [loader, "--library-path", f"$ORIGIN/../{libraries}", f"{tree}/usr/{server}"]
    (_WORK / server).parent.mkdir(exist_ok=True)
    (_WORK / server).write_text(f'#!/bin/sh\nexec {shlex.join(line)} "$@"\n')
    (_WORK / server).chmod(0o755)
    return _WORK


def _outside(library: str, crates: list[_Crate]) -> list[_Crate]:
    """Leaves the standard library to rust-analyzer, which misreads it as ordinary crates."""
    kept = [i for i, crate in enumerate(crates) if not crate["root_module"].startswith(library)]

    def renumbered(crate: _Crate) -> _Crate:
        deps = [
            it | {"crate": kept.index(it["crate"])} for it in crate["deps"] if it["crate"] in kept
        ]
        return crate | {"deps": deps, "is_workspace_member": False}

    return [renumbered(crates[i]) for i in kept]


def _crate(file: Path, crates: list[_Crate], *uses: str) -> _Crate:
    index = {crate["display_name"]: i for i, crate in enumerate(crates)}
    return {
        "display_name": file.stem,
        "root_module": str(file),
        "edition": "2021",
        "is_workspace_member": True,
        "deps": [{"crate": index[name], "name": name} for name in (*_PRELUDE, *uses)],
        "cfg": [*crates[index["kernel"]]["cfg"], "MODULE"],
        "env": {"RUST_MODFILE": file.stem},
    }


def main(_argv: list[str]) -> int:
    """Writes rust-project.json, and prints its path."""
    top, linux = checkout.TOP, kernels.ensure()
    tree = root.layer(linux.root, ["python3"])
    modules.ensure(linux)
    project = _describe_kernel(tree, linux)
    project["sysroot"] = str(_sysroot(tree))
    project["sysroot_src"] = library = str(tree / "usr/lib/rustlib/src/rust/library")
    project["crates"] = crates = _outside(library, project["crates"])

    rdma = _crate(top / "rust/rdma/rdma.rs", crates)
    bindings = modules.directory(linux) / "rust/bindings"
    rdma["env"]["RDMA_BINDINGS"] = str(bindings / "generated.rs")
    rdma["source"] = {"include_dirs": [str(top / "rust"), str(bindings)], "exclude_dirs": []}
    crates.append(rdma)
    for directory in sorted(path for pattern in _DRIVERS for path in top.glob(pattern)):
        if (file := directory / f"{directory.name}.rs").is_file():
            driver = _crate(file, crates, "rdma")
            sources = [str(directory), str(top / "abi")]
            driver["source"] = {"include_dirs": sources, "exclude_dirs": []}
            crates.append(driver)

    (output := top / "rust-project.json").write_text(json.dumps(project, indent=1) + "\n")
    print(output)
    return 0
