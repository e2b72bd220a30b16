# SPDX-License-Identifier: GPL-2.0
"""What the guests of a run are made from."""

from dataclasses import dataclass
from pathlib import Path

from . import checkout, kernel, modules, own_kernel, root
from .entry import say
from .errors import SetupError
from .kernel import Kernel
from .modules import Modules
from .options import Options

# A bundle has this directory at its top, with the root, the kernel and the modules in it.
PREBUILT = "prebuilt"


@dataclass(frozen=True)
class Parts:
    """Everything that is built before a guest boots."""

    root: Path
    kernel: Kernel
    modules: Modules
    emulator: Path | None
    share_server: Path | None


def _kernel(tools: Path, options: Options) -> Kernel:
    if not (options.linux and own_kernel.is_configured(options.linux)):
        return kernel.ensure(tools, options.kernel, options.linux)
    if options.kernel != "release":
        raise SetupError(f"{options.linux} is configured already, so --kernel does not apply.")
    return own_kernel.adopt(options.linux, options)


def _modules(tools: Path, linux: Kernel, options: Options) -> Modules:
    needs_ours = options.emulated and options.driver == "rust"
    if not (needs_ours or linux.has("RUST")):
        return modules.with_own(tools, linux, modules.stock(tools, linux), options.module)
    if options.module or (options.emulated and options.driver != "c"):
        return modules.with_own(tools, linux, modules.ensure(tools, linux), options.module)
    # The stock drivers are what ours is compared with, so they boot even when ours is broken.
    if modules.directory(linux).exists():
        try:
            return modules.ensure(tools, linux)
        except SetupError:
            say(f"going on without the Rust drivers; see {modules.directory(linux)}/log")
    return modules.stock(tools, linux)


def _bundled(prebuilt: Path, options: Options) -> Parts:
    tree, build = prebuilt / "root", prebuilt / "kernel"
    if absent := sorted(set(options.package) - root.installed(tree)):
        raise SetupError(f"this bundle lacks {absent[0]}. 'make bundle PACKAGES=...' adds it.")
    if options.module or options.linux or options.kernel != "release":
        raise SetupError("a bundle builds nothing, so --module, --linux and --kernel do not apply.")
    ours = Modules(prebuilt / "modules/modules.tar", (prebuilt / "modules",))
    linux = Kernel("release", build, build)
    return Parts(tree, linux, ours, checkout.emulator(tree), checkout.share_server(tree))


def ensure_parts(options: Options) -> Parts:
    """Builds whatever the run needs that is missing or stale."""
    if (prebuilt := checkout.TOP / PREBUILT).is_dir():
        return _bundled(prebuilt, options)
    tools = root.ensure()
    # First, so that a misspelt package is refused before a kernel is built.
    tree = root.extended(options.package)
    linux = _kernel(tools, options)
    emulator = checkout.emulator(tools) if options.emulated else None
    share_server = checkout.share_server(tools) if options.share else None
    return Parts(tree, linux, _modules(tools, linux, options), emulator, share_server)
