# SPDX-License-Identifier: GPL-2.0
"""--root and --user. `make distcheck` has a root of Debian 12."""

import io
import os
import re
import shutil
import tarfile

import pytest
from support import HAS_EXTENDED_CQ, RDMA_VM, RXE, call

from rdma_vm.provision import cache, root


def unpacked(tar):
    return cache.directory() / f"own-root-{cache.fingerprint([tar])}"


@pytest.fixture
def tar(tmp_path):
    yield (path := tmp_path / "my root.tar.gz")
    shutil.rmtree(unpacked(path), ignore_errors=True)


@pytest.fixture
def tiny(tmp_path):
    """A root with busybox and nothing else, not even /etc or /usr."""
    (programs := tmp_path / "tiny, root/bin").mkdir(parents=True)
    shutil.copy(root.guest() / "usr/bin/busybox", programs)
    (programs / "sh").symlink_to("/bin/busybox")
    return programs.parent


def test_tiny_root_has_devices_modules_and_ssh_for_a_user(tiny, tar, tmp_path):
    with tarfile.open(tar, "w:gz") as archive:
        archive.add(tiny, ".")
    (share := tmp_path / "share").mkdir()
    share.chmod(0o777)
    script = """id -u; grep CapEff /proc/self/status; ls /sys/class/infiniband
        echo own >/dev/stdout
        ssh guest2 'id -u; echo $HOME; ls /sys/class/infiniband'; echo mine >file; echo too >>file
        grep -c virtiofs /proc/filesystems; ! touch /bin/file"""
    options = ("--root", tar, "--user", "--guests=2", "--peer=rxe", "--cpus=1", "--share=.")
    done = call(RDMA_VM, *options, "--", "sh", "-ec", script, cwd=share, env={"SUDO_UID": 1234})
    uid = str(os.getuid() or 1234)
    expected = [uid, "CapEff:", "0" * 16, "vmw_pvrdma0", "own", uid, "/home/user", "rxe0", "1"]
    assert (done.returncode, done.out.split()) == (0, expected), done.err
    assert (share / "file").read_text() == "mine\ntoo\n"
    assert "no RoCE or EFA packet passed between the guests" in done.err


def test_root_whose_shell_does_not_run_is_explained(tiny):
    (tiny / "bin/busybox").unlink()
    done = call(*RXE, "--root", tiny, "--", "true")
    assert (done.returncode, "/bin/sh of --root does not run" in done.err) == (125, True), done.err
    assert [path.name for path in tiny.rglob("*")] == ["bin", "sh"]


def test_root_with_our_release_of_libibverbs_gets_our_provider():
    done = call(RDMA_VM, "--root", root.guest(), "--cpus=1", "--", "sh", "-c", HAS_EXTENDED_CQ)
    assert done.returncode == 0, done.err


def test_our_provider_is_refused_with_what_the_root_lacks():
    done = call(RDMA_VM, "--root", root.base(), "--provider=rust", "--cpus=1", "--", "true")
    assert done.returncode == 125
    assert re.search(r"needs a root with rdma-core \d+: .*libibverbs.so.1: cannot open", done.err)


def archive_of(name, size=0):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = size
        archive.addfile(member, io.BytesIO(bytes(size)))
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"nonsense" * 999, "does not look like a tar archive"),
        (archive_of("bin/sh", 1 << 16)[:9999], "Unexpected EOF"),
        (archive_of("../bin/sh"), "Member name contains '..'"),
        (archive_of("manifest.json"), "has no /bin/sh"),
    ],
    ids=["nonsense", "cut", "escaping", "layers"],
)
def test_bad_tar_is_explained_and_leaves_nothing(tar, content, message):
    tar.write_bytes(content)
    done = call(*RXE, "--root", tar, "--", "true")
    assert (done.returncode, message in done.err) == (125, True), done.err
    assert "such as 'docker export' writes" in done.err
    assert {path.name for path in unpacked(tar).iterdir()} == {".lock", "log"}


def test_directory_without_a_shell_is_refused(tmp_path):
    (tmp_path / "bin").symlink_to("/usr/bin")
    done = call(*RXE, "--root", tmp_path, "--", "true")
    assert (done.returncode, f"{tmp_path} has no /bin/sh" in done.err) == (125, True)


def test_full_disk_is_named_and_left_empty(tar):
    tar.write_bytes(archive_of("bin/sh", 8 << 20))
    unpacked(tar).mkdir()
    small = ("bwrap", "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", unpacked(tar))
    script = 'place=$1; shift; "$@"; echo $?; ls "$place"'
    done = call(*small, "sh", "-c", script, "sh", unpacked(tar), *RXE, "--root", tar, "--", "true")
    assert (done.out.split(), "is full. Free some space" in done.err) == (["125", "log"], True)
