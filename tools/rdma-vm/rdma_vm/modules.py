# SPDX-License-Identifier: GPL-2.0
"""The checkout's kernel modules, and the guest's /lib/modules."""

import shutil
from pathlib import Path

from . import cache, checkout, sandbox
from .kernel import Kernel
from .step import Step

_SOURCES = ("Kbuild", "Kconfig", "drivers", "include", "rust", "tools/testing")
_TESTS = ("CONFIG_RUST_RDMA_KUNIT_TEST=y", "CONFIG_RUST_RDMA_TEST_MODULES=y")

# Packs depmod's index and the checkout's modules. The guest mounts the kernel's build directory
# as kernel/, so the kernel's own modules need no copy.
_PACK = f"""
    release=$1; shift
    mkdir -p /tmp/lib/modules/$release/updates; cd /tmp/lib/modules/$release
    cp {sandbox.KERNEL_BUILD}/modules.{{order,builtin,builtin.modinfo}} .
    sed -i 's,^,kernel/,; s,o$,ko,' modules.order
    while read -r module; do
        mkdir -p "${{module%/*}}"; ln -s "{sandbox.KERNEL_BUILD}/${{module#kernel/}}" "$module"
    done <modules.order
    for module; do strip --strip-debug -o "updates/${{module##*/}}" "$module"; done
    depmod -b /tmp $release
    tar -cf {sandbox.OUTPUT}/new.tar --owner=0 --group=0 modules.* updates
    mv {sandbox.OUTPUT}/{{new,modules}}.tar
"""


def directory(kernel: Kernel) -> Path:
    """Returns where the checkout's modules for `kernel` are built."""
    return checkout.BUILD / f"modules-{kernel.flavour.name}"


def _in_sandbox(root: Path, kernel: Kernel, output: Path, *argv: str) -> list[str]:
    read = {**kernel.mounts, sandbox.CHECKOUT: checkout.TOP}
    return sandbox.command(root, argv, read=read, write={sandbox.OUTPUT: output})


def kbuild(root: Path, kernel: Kernel, output: Path, *arguments: str) -> list[str]:
    """Returns a command line that builds all the checkout's modules into `output`."""
    # Kbuild goes by file times, and would take objects made for a newer kernel as fresh.
    made_for = output / ".kernel"
    if made_for.exists() and made_for.read_text() != kernel.build.name:
        for stale in output.iterdir():
            if stale.is_dir():
                shutil.rmtree(stale)
            elif stale.name not in (".lock", "log"):
                stale.unlink()
    made_for.write_text(kernel.build.name)
    make = ["make", "-C", sandbox.KERNEL_BUILD, f"M={sandbox.CHECKOUT}", f"MO={sandbox.OUTPUT}"]
    make += [sandbox.jobs(), *kernel.flavour.make_args, *_TESTS, *arguments, "modules"]
    return _in_sandbox(root, kernel, output, *make)


def _pack(root: Path, kernel: Kernel, output: Path, modules: list[str]) -> list[str]:
    return _in_sandbox(root, kernel, output, "bash", "-ec", _PACK, "-", kernel.release, *modules)


def _version(kernel: Kernel) -> str:
    return cache.key(_PACK, cache.fingerprint([kernel.build / ".done"]))


def stock(root: Path, kernel: Kernel) -> Path:
    """Returns an archive of /lib/modules/RELEASE that knows the kernel's own modules only."""

    def fill(path: Path) -> None:
        Step("indexing the kernel's modules", path / "log").run(_pack(root, kernel, path, []))

    return cache.refresh(kernel.build / "stock-modules", fill, _version(kernel)) / "modules.tar"


def ensure(root: Path, kernel: Kernel) -> Path:
    """Returns an archive like that of `stock` with the checkout's modules, built if need be."""

    def fill(path: Path) -> None:
        step = Step(f"building the modules for the {kernel.flavour.name} kernel", path / "log")
        step.run(kbuild(root, kernel, path))
        objects = (path / "modules.order").read_text().split()
        built = [str(Path(sandbox.OUTPUT, name).with_suffix(".ko")) for name in objects]
        step.run(_pack(root, kernel, path, built))

    sources = cache.fingerprint(checkout.TOP / name for name in _SOURCES)
    return cache.refresh(directory(kernel), fill, _version(kernel) + sources) / "modules.tar"
