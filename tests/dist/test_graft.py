# SPDX-License-Identifier: GPL-2.0
"""A whole kernel tree after scripts/graft. It stays in the cache, and so do its builds."""

import re
import shutil
import subprocess

import pytest
from support import RDMA_VM, call

from rdma_vm.provision import cache, kernels, root, sandbox, source
from rdma_vm.provision.checkout import TOP

SUBSYSTEM = "drivers/infiniband"
RECORD = f"{SUBSYSTEM}/rust/.grafted"

# Each device's driver, a script that compares what it sends, and the last line that it prints.
TRAFFIC = {
    "pvrdma": (
        "vmw_pvrdma_rust",
        """
        rping -s -a 192.0.2.1 -C 10 -S 9000 -V &
        until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
        rping -c -a 192.0.2.1 -C 10 -S 9000 -V -v
        """,
        r"^ping data: rdma-ping-9:",
    ),
    "efa": (
        "efa_rust",
        """
        export FI_EFA_ENABLE_SHM_TRANSFER=0
        fi_pingpong -p efa -e rdm -c -I 4 -B 4000 >/dev/null &
        until ss -Hltn 'sport = :4000' | grep -q .; do sleep 0.1; done
        fi_pingpong -p efa -e rdm -c -I 4 -P 4000 192.0.2.1
        """,
        r"^4k +4 +=4 ",
    ),
}


@pytest.fixture(scope="module")
def pristine():
    return source.ensure()


@pytest.fixture(scope="module")
def tree(pristine):
    def copy(path):
        shutil.rmtree(path / "tree", ignore_errors=True)
        subprocess.run(["cp", "-a", pristine.tree, path / "tree"], check=True)

    path = cache.entry("graft-linux", copy, pristine.identity + pristine.revision)
    with cache.locked(path):
        output(call(TOP / "scripts/graft", path / "tree"))
        yield path / "tree"


@pytest.fixture(scope="module")
def build(tree):
    """Builds the tree as rdma-vm would, since that takes longer than `call` waits."""
    return kernels.ensure("release", tree).build


def output(done, status=0):
    assert done.returncode == status, done.out + done.err
    return done.out


def in_root(tree, *argv, cwd=sandbox.KERNEL_SOURCE, out=None, read=()):
    read = {sandbox.KERNEL_SOURCE: tree, **dict(read)}
    write = {sandbox.KERNEL_BUILD: out} if out else {}
    tools = root.layer(root.tools(), ["python3-sphinx", "qemu-system-x86"])
    return sandbox.command(tools, argv, read=read, write=write, cwd=cwd)


def suites(*directories):
    """Names the KUnit suites in the checkout's source."""
    text = "".join(file.read_text() for top in directories for file in (TOP / top).rglob("*.rs"))
    names = set(re.findall(r"kunit_tests\((\w+)\)", text))
    assert names
    return names


def files(top):
    return {str(file.relative_to(top)) for file in top.rglob("*") if file.is_file()}


def test_checkpatch_finds_no_error(pristine, tree):
    diff = ("git", "diff", "--no-index", "--no-prefix", "old", "linux")
    patch = output(call(*in_root(tree, *diff, cwd="/", read={"/old": pristine.tree})), 1)
    assert f"+++ linux/{SUBSYSTEM}/rust/rdma/rdma.rs" in patch
    checkpatch = in_root(tree, "scripts/checkpatch.pl", "--no-signoff", "--terse", "-")
    report = call(*checkpatch, stdin=patch.encode())
    assert re.search(r"^total: 0 errors,", report.out, re.MULTILINE), report.out + report.err


def test_pages_are_indexed_and_their_links_resolve(tree):
    sphinx = ("sphinx-build", "-C", "-W", "-q", "-b", "dummy")
    output(call(*in_root(tree, *sphinx, "Documentation/infiniband", "/tmp/pages")))


@pytest.mark.parametrize("device", TRAFFIC)
def test_modules_pass_their_suites_and_carry_traffic(tree, build, device):
    driver, traffic, intact = TRAFFIC[device]
    assert (build / SUBSYSTEM / f"{driver}.ko").is_file()
    script = f"""
        echo "driver $(basename "$(readlink /sys/class/infiniband/*/device/driver)")"
        echo "taints [$(cat /sys/module/rust_rdma/taint /sys/module/{driver}/taint | tr -d N)]"
        dmesg --notime
        {traffic}
        wait $!
    """
    options = ("--linux", tree, "--device", device, "--append", "kunit.enable=1")
    out = output(call(RDMA_VM, *options, "--timeout", "600", "--", "bash", "-ec", script))
    # A module from outside the tree would have the taint O. KUnit gives the N.
    assert out.startswith(f"driver {driver}\ntaints []\n")
    passed = set(re.findall(r"^ok \d+ (\w+)$", out, re.MULTILINE))
    assert passed >= suites("rust", f"{SUBSYSTEM}/hw/{driver}")
    assert "not ok" not in out
    assert re.search(intact, out, re.MULTILINE)


def test_own_module_builds_against_the_tree(tree, build):
    options = ("--linux", tree, "--driver", "none", "--module", TOP / "samples/rdma_sample")
    assert "sample0" in output(call(RDMA_VM, *options, "--timeout", "600", "--", "rdma", "link"))


def test_git_sees_the_source_and_nothing_that_is_built(tree, build, tmp_path):
    # Debian's tree ignores all of itself.
    (tmp_path / ".gitignore").write_text((tree / ".gitignore").read_text().replace("\n/*\n", "\n"))
    for top in (tree, build):
        shutil.copytree(top / SUBSYSTEM, tmp_path / SUBSYSTEM, dirs_exist_ok=True)
    git = f"git init -q && git ls-files --others --exclude-standard {SUBSYSTEM}"
    listed = output(call(*in_root(tree, "sh", "-c", git, cwd=sandbox.KERNEL_BUILD, out=tmp_path)))
    seen = {name.removeprefix(f"{SUBSYSTEM}/") for name in listed.split()}
    assert not seen & files(build / SUBSYSTEM)
    assert seen >= set(re.findall(rf"  {SUBSYSTEM}/(.*)", (tree / RECORD).read_text()))


def test_make_clean_removes_all_that_is_built(tree, build, tmp_path):
    shutil.copytree(build / SUBSYSTEM, tmp_path / SUBSYSTEM)
    assert "rust/bindings/generated.rs" in files(tmp_path / SUBSYSTEM)
    make = ("make", sandbox.jobs(), f"O={sandbox.KERNEL_BUILD}", "clean")
    output(call(*in_root(tree, *make, out=tmp_path)))
    assert not files(tmp_path / SUBSYSTEM)


def test_kunit_tool_passes_every_suite_built_in(tree):
    kunit = ("tools/testing/kunit/kunit.py", "run", "--arch=x86_64")
    options = (f"--kunitconfig={SUBSYSTEM}/rust", f"--build_dir={sandbox.KERNEL_BUILD}")
    (out := tree.with_name("kunit")).mkdir(exist_ok=True)
    # The first build takes longer than `call` waits. The tool has a limit of its own for the boot.
    line = in_root(tree, *kunit, *options, out=out)
    done = subprocess.run(line, input="", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(re.findall(r"= \[PASSED\] (\w+) =", done.stdout)) >= suites("rust", "drivers")
    # A driver that started before the abstractions would refuse every device.
    started = re.findall(r"__(\w+)_initcall$", (out / "System.map").read_text(), re.MULTILINE)
    assert started.index("rust_rdma") < min(started.index(it[0]) for it in TRAFFIC.values())
