# SPDX-License-Identifier: GPL-2.0
"""Where packages come from. A mirror and a snapshot archive of the test's own stand in."""

import functools
import hashlib
import http.server
import os
import re
import shutil
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest
from support import RDMA_VM, call

from rdma_vm.errors import SetupError
from rdma_vm.provision import archive, provider, root, sandbox, source
from rdma_vm.provision.checkout import TOP

TESTED = archive.tested_versions()
NEWER = "7.3.999-1"
SNAPSHOT = f"snapshot/{TESTED['snapshot']}"
INDEXES = ("main/binary-amd64/Packages", "main/source/Sources")
FAR_OFF = "Thu, 01 Jan 2099 00:00:00 UTC"


def sqop(*argv, keys, stdin=b""):
    done = call(*sandbox.command(root.tools(), ["sqop", *argv], read={"/keys": keys}), stdin=stdin)
    assert done.returncode == 0, done.err
    return done.stdout


@pytest.fixture(scope="module")
def trusting(tmp_path_factory):
    """A directory with a key, and with a root that trusts it."""
    path = tmp_path_factory.mktemp("trusting")
    for name in ("stranger", "key"):
        (path / name).write_bytes(key := sqop("generate-key", "--signing-only", name, keys=path))
    assert call("cp", "-a", root.base(), path / "tree").returncode == 0
    cert = sqop("extract-cert", keys=path, stdin=key)
    (path / "tree/etc/apt/trusted.gpg.d/test.asc").write_bytes(cert)
    yield path
    shutil.rmtree(path)


class Archives:
    def __init__(self, top, keys):
        self.top, self.keys, self.requests = top, keys, []

    def _package(self, top, name, origin, version):
        fields = f"Package: {name}\nSource: {origin}\nVersion: {version}\nArchitecture: all\n"
        (work := top / "work/DEBIAN").mkdir(parents=True, exist_ok=True)
        (work / "control").write_text(f"{fields}Maintainer: test\nDescription: test\n")
        file = top / f"{name}.deb"
        assert call("dpkg-deb", "-b", work.parent, file).returncode == 0
        digest = hashlib.sha256(data := file.read_bytes()).hexdigest()
        return f"{fields}Filename: {file.name}\nSize: {len(data)}\nSHA256: {digest}\n"

    def _source(self, top, version):
        """Its tarball has one file, which says where it was published."""
        (top / "origin").write_text(top.name)
        with tarfile.open(file := top / "rdma-core_1.orig.tar.gz", "w:gz") as tarball:
            tarball.add(top / "origin", "rdma-core/origin")
        digest = hashlib.sha256(data := file.read_bytes()).hexdigest()
        files = f"Directory: .\nChecksums-Sha256:\n {digest} {len(data)} {file.name}\n"
        return f"Package: rdma-core\nBinary: libibverbs-dev\nVersion: {version}\n{files}"

    def publish(self, place, kernel, *, key="key", until=FAR_OFF, verbs=TESTED["rdma-core"]):
        """Offers the kernel's source in the version `kernel`, and the others as they are tested."""
        top = self.top / place
        others = TESTED.keys() - {"snapshot", "linux"}
        index = [self._package(top, name, name, TESTED[name]) for name in others]
        index += [self._package(top, source.PACKAGE, "linux", kernel)] if kernel else []
        suites = {
            archive.SUITE: ("", self._source(top, verbs)),
            f"{archive.SUITE}-backports": ("\n".join(index), ""),
        }
        for suite, texts in suites.items():
            release = f"Codename: {suite}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\n"
            release += f"Valid-Until: {until}\nSHA256:\n"
            for name, text in zip(INDEXES, texts, strict=True):
                (top / "dists" / suite / name).parent.mkdir(parents=True)
                (top / "dists" / suite / name).write_text(text)
                release += f" {hashlib.sha256(text.encode()).hexdigest()} {len(text)} {name}\n"
            sign = ("inline-sign", "--as=clearsigned", f"/keys/{key}")
            signed = sqop(*sign, keys=self.keys, stdin=release.encode())
            (top / "dists" / suite / "InRelease").write_bytes(signed)

    def publish_snapshot(self, **options):
        self.publish(SNAPSHOT, TESTED["linux"], until="Sun, 02 Jan 2000 00:00:00 UTC", **options)

    def fetched(self):
        return [path for path in self.requests if path.endswith(".deb")]


@pytest.fixture
def archives(trusting, tmp_path, monkeypatch):
    served, tools = Archives(tmp_path / "served", trusting), root.tools()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.requests.append(self.path)

    handler = functools.partial(Handler, directory=served.top)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("RDMA_VM_MIRROR", f"{address}/mirror")
        monkeypatch.setenv("RDMA_VM_SNAPSHOT", f"{address}/snapshot/")
        # Hard links need the cache on the disk of the root.
        monkeypatch.setenv("RDMA_VM_CACHE", str(trusting / tmp_path.name))
        monkeypatch.setattr(root, "tools", lambda: tools)
        monkeypatch.setattr(root, "build", lambda: trusting / "tree")
        yield served
        server.shutdown()


def installed_source():
    return root.installed(source.debian_root())[source.PACKAGE]


def test_mirror_that_has_the_tested_version_is_all_that_is_asked(archives, trusting, capsys):
    archives.publish("mirror", TESTED["linux"])
    assert installed_source() == TESTED["linux"]
    assert all(path.startswith("/mirror/") for path in archives.requests)
    assert "snapshot" not in capsys.readouterr().err
    assert source.PACKAGE not in root.installed(trusting / "tree")


@pytest.mark.parametrize("on_mirror", [None, NEWER], ids=["dropped", "superseded"])
def test_snapshot_serves_what_the_mirror_no_longer_has(archives, on_mirror, capsys):
    archives.publish("mirror", on_mirror)
    archives.publish_snapshot()
    assert installed_source() == TESTED["linux"]
    assert archives.fetched() == [f"/{SNAPSHOT}/{source.PACKAGE}.deb"]
    said = f"no longer has linux {TESTED['linux']}; turning to the snapshot archive at http://127."
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("on_mirror", "origin"),
    [(TESTED["rdma-core"], "mirror"), ("999.0-1", TESTED["snapshot"])],
    ids=["present", "superseded"],
)
def test_source_of_rdma_core_is_that_of_the_roots_libibverbs(
    archives, monkeypatch, on_mirror, origin
):
    archives.publish("mirror", None, verbs=on_mirror)
    archives.publish_snapshot()
    rebuilt = {"libibverbs1": f"{TESTED['rdma-core']}+b2"}
    monkeypatch.setattr(root, "installed", lambda _: rebuilt)
    (unpacked,) = provider.mounts(root.build()).values()
    assert (unpacked / "origin").read_text() == origin


def test_other_packages_need_no_snapshot(archives):
    archives.publish("mirror", NEWER)
    assert "qemu" in root.installed(root.layer(root.build(), ["qemu"]))
    assert all(path.startswith("/mirror/") for path in archives.requests)


def test_snapshot_that_a_stranger_signed_is_not_used(archives, capsys):
    archives.publish("mirror", NEWER)
    archives.publish_snapshot(key="stranger")
    assert installed_source() == NEWER
    assert archives.fetched() == [f"/mirror/{source.PACKAGE}.deb"]
    assert "the mirror's own versions, which are untested" in capsys.readouterr().err


def test_source_that_neither_has_names_both_remedies(archives):
    archives.publish("mirror", None)
    with pytest.raises(SetupError, match=r"RDMA_VM_SNAPSHOT.*no usable linux-so.*RDMA_VM_LINUX"):
        source.ensure()


def test_snapshot_archive_is_by_default_the_one_that_apt_knows(tmp_path, monkeypatch):
    monkeypatch.delenv("RDMA_VM_SNAPSHOT", raising=False)
    address = archive._Apt(root.base(), tmp_path / "apt", None).snapshot()
    assert address.startswith("https://")
    assert address.endswith(f"/archive/debian/{TESTED['snapshot']}/")


def test_guests_get_no_tools_that_nothing_asked_for():
    lacking = {"clang", "python3-scapy", "python3-sphinx", "tshark"}
    assert lacking.isdisjoint(root.installed(root.guest()) | root.installed(source.debian_root()))


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test has shown it already")
def test_ordinary_user_can_add_a_package_whose_script_wants_root():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        top, base = Path(name), root.base().parent
        assert call("cp", "-a", base, TOP / "tools", top).err == ""
        assert call("chown", "-R", "nobody", top).err == ""
        script = (
            "from rdma_vm.provision.root import *; print(layer(base(), ['libdebuginfod-common']))"
        )
        env = {"HOME": top, "RDMA_VM_CACHE": top, "PYTHONPATH": "tools/rdma-vm"}
        done = call("/usr/bin/python3", "-c", script, cwd=top, env=env, user="nobody")
        assert done.returncode == 0, done.err
        assert Path(done.out.strip(), "etc/profile.d/debuginfod.sh").is_file()


def test_package_that_would_displace_one_of_ours_is_refused():
    done = call(RDMA_VM, "--device=rxe", "--package=busybox", "--", "true")
    assert (done.returncode, "must not conflict" in done.err) == (125, True), done.err


def test_misspelt_package_is_refused_before_any_work(tmp_path):
    (tmp_path / root.base().parent.name).symlink_to(root.base().parent)
    done = call(RDMA_VM, "--package=cmaek", "--", "true", env={"RDMA_VM_CACHE": tmp_path})
    assert done.returncode == 125
    assert re.search(r"no package 'cmaek'\. Did you mean .*\bcmake\b", done.err)
    assert "must be in the main component" in done.err
    assert len(list(tmp_path.glob("root-*"))) == 1


def test_package_arrives_in_the_guest():
    done = call(RDMA_VM, "--device=rxe", "--package=jq", "--", "jq", "-n", "6 * 7")
    assert done.out == "42\n", done.err
