# SPDX-License-Identifier: GPL-2.0
"""Our kernel modules and the user's, and the guest's /lib/modules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rdma_vm.errors import SetupError

from . import cache, checkout, debian_kernel, sandbox
from .kbuild import Kbuild, built
from .kernel import GRAFT, Kernel
from .step import Step

SOURCES = ("Kbuild", "Kconfig", "abi", "drivers", "include", "rust")

NO_KUNIT = "Debian's kernel has no KUnit. Use --kernel debug or --kernel release."

_TEST_MODULES = "tests/modules"

# Packs depmod's index and the external modules. The guest mounts the kernel's build directory
# as kernel/, so the kernel's own modules need no copy, but for the early ones that mount the root.
_PACK = f"""
    release=$1; shift
    mkdir -p "/tmp/lib/modules/$release/updates"; cd "/tmp/lib/modules/$release"
    cp {sandbox.KERNEL_BUILD}/modules.{{order,builtin,builtin.modinfo}} .
    sed -i 's,^,kernel/,; s,[.]o$,.ko,' modules.order
    while read -r module; do
        mkdir -p "${{module%/*}}"; ln -s "{sandbox.KERNEL_BUILD}/${{module#kernel/}}" "$module"
    done <modules.order
    for module; do strip --strip-debug -o "updates/${{module##*/}}" "$module"; done
    depmod -b /tmp "$release"
    mkdir early
    modprobe -d /tmp -S "$release" --show-depends -a 9pnet_virtio 9p overlay |
        awk '$1 == "insmod" && !seen[$2]++ {{ print 10 + n++, $2 }}' |
        while read -r number module; do cp "$module" "early/$number.ko"; done
    # modprobe reads only the binary forms of these.
    rm modules.alias modules.dep modules.symbols
    tar -cf {sandbox.OUTPUT}/new.tar --owner=0 --group=0 early modules.* updates
    mv {sandbox.OUTPUT}/{{new,modules}}.tar
"""


@dataclass(frozen=True)
class Modules:
    """An archive of /lib/modules/RELEASE, the builds that are in it, and the user's modules."""

    archive: Path
    builds: tuple[Path, ...] = ()
    # Maps their names, in the order of loading, to the directories of their sources.
    own: Mapping[str, Path] = field(default_factory=dict)


def directory(kernel: Kernel) -> Path:
    """Returns where our modules for `kernel` are built."""
    return checkout.BUILD / f"modules-{kernel.name}"


def in_tree(kernel: Kernel) -> bool:
    """Tells whether `kernel` has the abstractions itself, from scripts/graft."""
    return kernel.has("RUST_RDMA")


def _version(kernel: Kernel, *builds: Path) -> str:
    files = [kernel.build / name for name in (".config", "vmlinux", "modules.order", ".done")]
    return cache.key(_PACK, cache.fingerprint([*files, *(build / ".done" for build in builds)]))


def _pack(kernel: Kernel, step: Step, output: Path, builds: Sequence[Path]) -> None:
    read = {f"/builds/{i}": build for i, build in enumerate(builds)}
    files = [
        f"{at}/{file.relative_to(build)}" for at, build in read.items() for file in built(build)
    ]
    argv = ["bash", "-ec", _PACK, "-", kernel.release, *files]
    step.run(
        sandbox.command(
            kernel.root, argv, read=kernel.mounts | read, write={sandbox.OUTPUT: output}
        )
    )


def ours(kernel: Kernel, output: Path, *arguments: str) -> list[str]:
    """Returns a command line that builds our modules, and those that test them, into `output`."""
    tests = ["CONFIG_RUST_RDMA_KUNIT_TEST=y"] if kernel.has("KUNIT", "y") else []
    if (checkout.TOP / _TEST_MODULES).exists() and not kernel.by_user:
        tests.append("CONFIG_RUST_RDMA_TEST_MODULES=y")
    kbuild = Kbuild(kernel, output, {sandbox.CHECKOUT: checkout.TOP})
    return kbuild.command(sandbox.CHECKOUT, [*tests, *arguments])


def theirs(kernel: Kernel, source: Path, output: Path, *arguments: str) -> list[str]:
    """Returns a command line that builds the modules in `source`, against the crate."""
    inputs = {sandbox.MODULE: source, sandbox.CHECKOUT: checkout.TOP}
    if not kernel.has("RUST"):
        return Kbuild(kernel, output, inputs).command(sandbox.MODULE, arguments)
    if in_tree(kernel):
        kbuild = Kbuild(kernel, output, inputs)
        crate, settings = f"{kbuild.path(sandbox.KERNEL_BUILD)}/{GRAFT}/rdma", []
    else:
        kbuild = Kbuild(kernel, output, inputs | {sandbox.CRATE: directory(kernel)})
        crate = f"{kbuild.path(sandbox.CRATE)}/rust/rdma"
        headers = f"{kbuild.path(sandbox.CHECKOUT)}/include"
        settings = [f"KBUILD_EXTRA_SYMBOLS={kbuild.path(sandbox.CRATE)}/Module.symvers"]
        settings += [f"KCPPFLAGS=-I{headers} -I{headers}/uapi"]
    settings += [f"KRUSTFLAGS=-L {crate} --extern rdma"]
    return kbuild.command(sandbox.MODULE, [*settings, *arguments])


def _places(kernel: Kernel, output: Path, source: Path | None = None) -> dict[str, Path]:
    """Maps the directories that a build's errors can name to the host's."""
    if kernel.by_user:
        return {}
    library = "usr/lib/rustlib"
    return {
        **kernel.mounts,
        **({sandbox.MODULE: source, sandbox.CRATE: directory(kernel)} if source else {}),
        sandbox.CHECKOUT: checkout.TOP,
        sandbox.OUTPUT: output,
        debian_kernel.MADE_AT: kernel.build,
        f"/{library}": kernel.root / library,
    }


def _index(kernel: Kernel, *builds: Path) -> Path:
    def fill(path: Path) -> None:
        _pack(kernel, Step("indexing the modules", path / "log"), path, builds)

    name = f"index-{cache.key(kernel.name, *map(str, builds))}"
    return cache.refresh(checkout.BUILD / name, fill, _version(kernel, *builds)) / "modules.tar"


def stock(kernel: Kernel) -> Modules:
    """Returns the kernel's own modules only."""
    return Modules(_index(kernel))


def ensure(kernel: Kernel) -> Modules:
    """Returns the kernel's modules and ours, built if need be."""
    if in_tree(kernel):
        return stock(kernel)

    def fill(path: Path) -> None:
        title = "your kernel" if kernel.by_user else f"the kernel '{kernel.name}'"
        step = Step(f"building the modules for {title}", path / "log", _places(kernel, path))
        if kernel.by_user:
            check = [checkout.TOP / "scripts/check-kdir", kernel.build, checkout.TOP]
            step.run(list(map(str, check)), remedies={"": "--driver c needs none of this."})
        step.run(ours(kernel, path))
        _pack(kernel, step, path, [path])

    sources = cache.fingerprint(checkout.TOP / name for name in (*SOURCES, _TEST_MODULES))
    build = cache.refresh(directory(kernel), fill, _version(kernel) + sources)
    return Modules(build / "modules.tar", (build,))


def with_own(kernel: Kernel, others: Modules, sources: Sequence[Path]) -> Modules:
    """Returns `others`, and the modules in the directories `sources`."""
    if not sources:
        return others
    base = others.builds

    def build(source: Path) -> Path:
        def fill(path: Path) -> None:
            if (source / "modules.order").exists():
                raise SetupError(
                    f"{source} holds an earlier build, which Kbuild refuses. Clean it."
                )
            Step(f"building {source}", path / "log", _places(kernel, path, source)).run(
                theirs(kernel, source, path),
                remedies={} if kernel.has("KUNIT") else {"kunit": NO_KUNIT},
            )
            if not built(path):
                raise SetupError(f"{source} builds no module. Name one there in obj-m.")

        output = checkout.BUILD / f"module-{cache.key(kernel.name, str(source))}"
        return cache.refresh(output, fill, _version(kernel, *base) + cache.fingerprint([source]))

    own = {build(source): source for source in dict.fromkeys(sources)}
    names = {file.stem: source for output, source in own.items() for file in built(output)}
    return Modules(_index(kernel, *base, *own), (*base, *own), names)
