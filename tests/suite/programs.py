# SPDX-License-Identifier: GPL-2.0
"""What the suites' guests run: the programs in tests/programs, and rdma-core's tests."""

import gzip
import random
from pathlib import Path

from rdma_vm.provision import cache, checkout, provider, root
from rdma_vm.provision.step import Step

PACKAGES = checkout.words(checkout.TOP / "tests/guest/packages.list")

_SOURCES = "tests/programs"
# Their Makefile builds this too.
_SAMPLE = "samples/ud_server"
_RDMA_CORE_TESTS = "usr/share/doc/rdma-core/tests"
_NOISE_BYTES = 64 << 20


def unpack_rdma_core(tree: Path, into: Path) -> None:
    """Debian ships the larger of rdma-core's tests compressed."""
    into.mkdir(parents=True, exist_ok=True)
    for file in (tree / _RDMA_CORE_TESTS).glob("*.py*"):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        (into / file.name.removesuffix(".gz")).write_bytes(text)


def ensure() -> Path:
    """Returns their directory, building them if need be."""
    tree, ours = root.guest(PACKAGES), provider.ensure()

    def build(path: Path) -> None:
        step, output = Step("building the test programs", path / "log"), checkout.in_sandbox(path)
        paths = [f"{it}={checkout.in_sandbox(ours.directory)}" for it in ("CPATH", "LIBRARY_PATH")]
        step.run(checkout.command(tree, ["env", *paths, "make", "-C", _SOURCES, f"O={output}"]))
        (path / "noise").write_bytes(random.Random(0).randbytes(_NOISE_BYTES))
        unpack_rdma_core(tree, path / "rdma-core/tests")
        step.run(checkout.command(tree, ["python3", "-m", "compileall", f"{output}/rdma-core"]))

    sources = cache.fingerprint([checkout.TOP / _SOURCES, checkout.TOP / _SAMPLE, Path(__file__)])
    version = cache.key(str(tree), sources, ours.header.read_text())
    return cache.refresh(checkout.BUILD / "test-programs", build, version)
