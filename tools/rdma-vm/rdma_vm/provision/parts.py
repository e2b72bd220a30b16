# SPDX-License-Identifier: GPL-2.0
"""What the guests of a run are made from."""

import re
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.messages import say
from rdma_vm.options import Options
from rdma_vm.process import side_by_side

from . import (
    checkout,
    debian_kernel,
    kernels,
    modules,
    own_kernel,
    own_root,
    programs,
    provider,
    root,
)
from .kernel import Kernel
from .modules import Modules
from .provider import Provider

# A bundle has this directory at its top, with the root, the kernel and the modules in it.
PREBUILT = "prebuilt"
_BUNDLED = ("", "release")


@dataclass(frozen=True)
class Parts:
    """Everything that is built before a guest boots."""

    # Our root, with QEMU and the tools that set a guest up, and the root that the guests see.
    system: Path
    root: Path
    kernel: Kernel
    modules: Modules
    # The directory of ours.
    programs: Path
    # Missing only if it cannot be built, and no guest would use it.
    provider: Provider | None

    @property
    def shell(self) -> str:
        """What runs a line of text in a guest."""
        return own_root.program(self.root, "bash") or "/bin/sh"


def _wants_kunit(options: Options) -> bool:
    words = " ".join(options.append).split()
    return any(re.fullmatch("kunit[.]enable(=([1yt]|on).*)?", w, re.IGNORECASE) for w in words)


def _is_built(options: Options) -> bool:
    return bool(options.linux and own_kernel.is_configured(options.linux))


def _check_kernel_choice(options: Options) -> None:
    """Refuses at once what would otherwise fail, or do nothing, after minutes of work."""
    if _is_built(options) and (options.kernel == "debug" or options.kernel_config):
        option = "--kernel-config" if options.kernel_config else "--kernel"
        raise SetupError(f"{options.linux} is configured already, so {option} does not apply.")
    if kernels.chosen(options) == debian_kernel.NAME and _wants_kunit(options):
        raise SetupError(modules.NO_KUNIT)


def _modules(linux: Kernel, options: Options) -> Modules:
    needs_ours = options.emulated and options.driver == "rust"
    if not (needs_ours or linux.has("RUST")):
        return modules.with_own(linux, modules.stock(linux), options.module)
    if options.module or (options.emulated and options.driver != "c"):
        return modules.with_own(linux, modules.ensure(linux), options.module)
    # The stock drivers are what ours is compared with, so they boot even when ours is broken.
    if modules.directory(linux).exists():
        try:
            return modules.ensure(linux)
        except SetupError:
            say(f"going on without the Rust drivers; see {modules.directory(linux)}/log")
    return modules.stock(linux)


def _provider(options: Options) -> Provider | None:
    """Every guest gets it, so that a program which links it runs in any."""
    try:
        return provider.ensure()
    except SetupError as error:
        if "rust" in map(options.provider_for, options.devices):
            raise
        say(f"going on without libpvrdma, as {str(error).splitlines()[0].rstrip(':')}")
        return None


def _kernel_and_modules(options: Options) -> tuple[Kernel, Modules]:
    if options.linux and _is_built(options):
        linux = own_kernel.adopt(options.linux, options)
    else:
        linux = kernels.ensure(kernels.chosen(options), options.linux, options.kernel_settings)
    return linux, _modules(linux, options)


def _bundled(prebuilt: Path, options: Options) -> Parts:
    tree, build = prebuilt / "root", prebuilt / "kernel"
    if absent := sorted(options.package - root.installed(tree).keys()):
        raise SetupError(f"this bundle lacks {absent[0]}. 'make bundle PACKAGES=...' adds it.")
    if options.module or options.linux or options.kernel_config or options.kernel not in _BUNDLED:
        raise SetupError(
            "a bundle builds nothing, and has only the release kernel, so --module, --linux, "
            "--kernel and --kernel-config do not apply."
        )
    ours = Modules(prebuilt / "modules/modules.tar", (prebuilt / "modules",))
    if options.root and not options.root.is_dir():
        raise SetupError("a bundle unpacks nothing, so --root must name a directory.")
    own = options.root and own_root.ensure(options.root)
    linux = Kernel("release", tree, build, build)
    return Parts(tree, own or tree, linux, ours, programs.ensure(), provider.ensure())


def ensure_parts(options: Options) -> Parts:
    """Builds whatever the run needs that is missing or stale."""
    if (prebuilt := checkout.TOP / PREBUILT).is_dir():
        return _bundled(prebuilt, options)
    _check_kernel_choice(options)
    # What the user may have got wrong comes before the long steps.
    own = options.root and own_root.ensure(options.root)
    root.check_names(options.package)
    tree, (linux, loadable), built, library = side_by_side(
        lambda: root.guest(options.package),
        lambda: _kernel_and_modules(options),
        programs.ensure,
        lambda: _provider(options),
    )
    return Parts(tree, own or tree, linux, loadable, built, library)
