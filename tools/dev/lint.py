# SPDX-License-Identifier: GPL-2.0
"""scripts/lint: runs the linters, and prints their results as TAP."""

import argparse
import dataclasses
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rdma_vm.provision import (
    cache,
    checkout,
    kernels,
    modules,
    network,
    provider,
    root,
    sandbox,
    source,
)
from rdma_vm.provision.step import Step

from . import operations, rust_rules

_EXTERNAL_MODULES = ("samples/*/Kbuild", "tests/drivers/*/Kbuild")
_STRICT = (
    *("-s", "CLIPPY=1", "KCFLAGS=-Werror"),
    # Nothing loads these modules, and their debugging information is slow to make.
    *("KRUSTFLAGS+=-Dwarnings -Cdebuginfo=0", "CONFIG_DEBUG_INFO_BTF_MODULES="),
)
_CLIPPY = ("clippy", "--quiet", "--locked", "--workspace", "--all-targets", "--", "-Dwarnings")
_RUFF = "ruff==0.17.8"
_WITHOUT_SPDX = re.compile(
    r"(.*/)?(COPYING|README\.md|Cargo\.lock|\.git[^/]*)|.*\.(png|svg|json)"
    r"|debian/(changelog|copyright|source/format)"
)
_TEST = re.compile(r"^tests/(test_|(conftest|support)\.py|(captures|dist|harness|launcher)/)")
_SPDX_WITHIN_LINES = 3


def _files() -> Iterator[Path]:
    """Yields the checkout's files, relative to its top. It need not be a git repository."""
    for top in sorted(checkout.TOP.iterdir()):
        if top != checkout.BUILD and top.name != ".git":
            yield from (file.relative_to(checkout.TOP) for file in cache.source_files(top))


def _head(file: Path) -> list[str]:
    with (checkout.TOP / file).open(errors="replace") as text:
        return [text.readline() for _ in range(_SPDX_WITHIN_LINES)]


def _written_in(suffixes: tuple[str, ...], interpreter: str = "") -> list[str]:
    """Returns the files that have one of `suffixes`, or a #! line that `interpreter` matches."""
    return [
        str(file)
        for file in _files()
        if file.suffix in suffixes
        or (interpreter and re.match(rf"#!.*\b({interpreter})\b", _head(file)[0]))
    ]


def _passes(line: list[str]) -> bool:
    return subprocess.run(line, stdin=subprocess.DEVNULL, check=False).returncode == 0


def _tool(*argv: str, read: dict[str, Path] | None = None) -> bool:
    return _passes(checkout.command(root.tools(), argv, read=read))


def _linux() -> dict[str, Path]:
    return {sandbox.KERNEL_SOURCE: source.ensure().tree}


def _kernel_rust() -> list[str]:
    of_cargo = (checkout.EMULATOR, provider.CRATE)
    return [name for name in _written_in((".rs",)) if not name.startswith(of_cargo)]


def _rustfmt_kernel(*, fix: bool = False) -> bool:
    files = _kernel_rust()
    config = ("--config-path", f"{sandbox.KERNEL_SOURCE}/.rustfmt.toml")
    return _tool("rustfmt", *config, *([] if fix else ["--check"]), *files, read=_linux())


def _cargo_fmt(workspace: str, *, fix: bool = False) -> bool:
    argv = ["cargo", "fmt", "--all", *([] if fix else ["--check"])]
    return _passes(checkout.command(root.tools(), argv, cwd=workspace))


def _clippy_on(kernel: str, externals: Iterable[Path]) -> bool:
    """Lints our own modules, and then the directories `externals`."""
    linux = kernels.ensure(kernel)
    with_clippy = dataclasses.replace(linux, root=root.tools())
    with cache.locked(output := checkout.BUILD / f"clippy-{kernel}"):
        if not _passes(modules.ours(with_clippy, output, *_STRICT)):
            return False
    modules.ensure(linux)
    results = []
    for directory in externals:
        with cache.locked(output := checkout.BUILD / f"clippy-{kernel}-{directory.name}"):
            results.append(_passes(modules.theirs(with_clippy, directory, output, *_STRICT)))
    return all(results)


def _clippy_kernel() -> bool:
    # Only the debug kernel has KUnit, and only Debian's has the auxiliary bus.
    kbuilds = sorted(file for pattern in _EXTERNAL_MODULES for file in checkout.TOP.glob(pattern))
    auxiliary = [file.parent for file in kbuilds if "CONFIG_AUXILIARY_BUS" in file.read_text()]
    others = [file.parent for file in kbuilds if file.parent not in auxiliary]
    return _clippy_on("debug", others) and _clippy_on("debian", auxiliary)


def _clippy_emulator() -> bool:
    return _passes(checkout.cargo(root.tools(), *_CLIPPY))


def _clippy_provider() -> bool:
    tree, argv = root.tools(), [*provider.ENVIRONMENT, "cargo", *_CLIPPY]
    return _passes(checkout.command(tree, argv, read=provider.mounts(tree), cwd=provider.CRATE))


def _checkpatch() -> bool:
    script = f"{sandbox.KERNEL_SOURCE}/scripts/checkpatch.pl"
    options = ("--no-tree", "--quiet", "--terse", "--no-summary", "--show-types", "--file")
    return _tool(script, *options, *_written_in((".c", ".h")), *_kernel_rust(), read=_linux())


def _shellcheck() -> bool:
    scripts = _written_in((".sh",), "sh|bash")
    options = ("shellcheck", "--external-sources", "--source-path=SCRIPTDIR")
    # A file that is only sourced has no #! line, and is bash.
    sourced = [name for name in scripts if not _head(Path(name))[0].startswith("#!")]
    programs_pass = _tool(*options, *(name for name in scripts if name not in sourced))
    return (not sourced or _tool(*options, "--shell=bash", *sourced)) and programs_pass


def _install_ruff(path: Path) -> None:
    pip = ["pip", "install", "--upgrade", "--only-binary=:all:", "--cert", network.CA_BUNDLE]
    Step("installing ruff", path / "log").run(
        sandbox.command(
            root.tools(),
            [*pip, "--target", sandbox.OUTPUT, _RUFF],
            write={sandbox.OUTPUT: path},
            network=True,
        ),
        env=network.pip_environment(),
    )


def _ruff(*, fix: bool = False) -> bool:
    read = {"/ruff": cache.entry(_RUFF.replace("==", "-"), _install_ruff)}
    files = _written_in((".py",), "python3")
    steps = (("format",), ("check", "--fix")) if fix else (("format", "--diff"), ("check",))
    results = [_tool("/ruff/bin/ruff", *step, "--quiet", *files, read=read) for step in steps]
    return all(results)


def _mypy() -> bool:
    files = [name for name in _written_in((".py",), "python3") if not _TEST.search(name)]
    options = ("--strict", "--python-version=3.11", "--scripts-are-modules", "--no-error-summary")
    return _tool("mypy", *options, "--cache-dir=build/mypy", *files)


def _spdx() -> bool:
    unmarked = [
        file
        for file in _files()
        # What a user leaves at the top, such as a capture, is not our source.
        if (len(file.parts) > 1 or file.suffix in ("", ".toml"))
        and not _WITHOUT_SPDX.fullmatch(str(file))
        and not re.search(r"SPDX-License-Identifier: \(*GPL-2\.0", "".join(_head(file)))
    ]
    return _none(f"{file}: no SPDX line that names GPL-2.0" for file in unmarked)


def _none(breaches: Iterable[str]) -> bool:
    found = list(breaches)
    for breach in found:
        print(breach)
    return not found


def _operations(*, fix: bool = False) -> bool:
    file, text = checkout.TOP / operations.PAGE, operations.page(checkout.TOP, source.ensure().tree)
    if fix:
        file.write_text(text)
    is_current = file.is_file() and file.read_text() == text
    if not is_current:
        print(f"{operations.PAGE} is stale. Run: scripts/lint --fix operations")
    return is_current


_LINTERS: dict[str, Callable[[], bool]] = {
    "spdx": _spdx,
    "layers": lambda: _none(rust_rules.upward_imports(checkout.TOP)),
    "unsafe-blocks": lambda: _none(rust_rules.long_unsafe_blocks(checkout.TOP)),
    "operations": _operations,
    "rustfmt-kernel": _rustfmt_kernel,
    "rustfmt-emulator": lambda: _cargo_fmt(checkout.EMULATOR),
    "rustfmt-provider": lambda: _cargo_fmt(provider.CRATE),
    "clippy-kernel": _clippy_kernel,
    "clippy-emulator": _clippy_emulator,
    "clippy-provider": _clippy_provider,
    "checkpatch": _checkpatch,
    "shellcheck": _shellcheck,
    "ruff": _ruff,
    "mypy": _mypy,
}
_FIXERS: dict[str, Callable[[], bool]] = {
    "rustfmt-kernel": lambda: _rustfmt_kernel(fix=True),
    "rustfmt-emulator": lambda: _cargo_fmt(checkout.EMULATOR, fix=True),
    "rustfmt-provider": lambda: _cargo_fmt(provider.CRATE, fix=True),
    "ruff": lambda: _ruff(fix=True),
    "operations": lambda: _operations(fix=True),
}


def _named(wanted: str) -> list[str]:
    if names := [name for name in _LINTERS if wanted in (name, name.partition("-")[0])]:
        return names
    raise argparse.ArgumentTypeError(f"no linter '{wanted}': choose from {', '.join(_LINTERS)}")


def main(argv: list[str]) -> int:
    """Returns 0 if every chosen linter is content."""
    parser = argparse.ArgumentParser(prog="lint", description="Run the linters; by default all.")
    parser.add_argument("--list", action="store_true", help="only print their names")
    parser.add_argument("--fix", action="store_true", help="format files, and generate pages")
    parser.add_argument("names", nargs="*", type=_named, metavar="NAME")
    options = parser.parse_args(argv)
    chosen = [name for names in options.names for name in names] or list(_LINTERS)
    if options.list:
        print("\n".join(chosen))
        return 0

    linters = _LINTERS | (_FIXERS if options.fix else {})
    print(f"1..{len(chosen)}", flush=True)
    failures = 0
    for number, name in enumerate(chosen, 1):
        passed = linters[name]()
        failures += not passed
        print(f"{'ok' if passed else 'not ok'} {number} {name}", flush=True)
    return 1 if failures else 0
