# SPDX-License-Identifier: GPL-2.0
"""Set-up: what it takes from the host, and what it says when it cannot go on."""

import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
import tomllib
from pathlib import Path

import pytest
from support import INTERRUPTIBLE, call, is_running, wait_until

from rdma_vm import process
from rdma_vm.errors import SetupError
from rdma_vm.provision import cache, host, network, root, source
from rdma_vm.provision.checkout import TOP
from rdma_vm.provision.step import Step

SETUP = str(TOP / "scripts/setup")


@pytest.fixture
def apt(tmp_path, monkeypatch):
    """Gives apt a configuration of its own, and no package lists."""
    etc = tmp_path / "etc/apt"
    etc.mkdir(parents=True)
    (etc / "apt.conf").write_text(f'Dir "{tmp_path}";\n')
    monkeypatch.setenv("APT_CONFIG", str(etc / "apt.conf"))
    monkeypatch.delenv("RDMA_VM_MIRROR", raising=False)
    return etc


def test_missing_tools_are_named(tmp_path):
    for tool in ("dirname", "realpath", "python3"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    done = call(SETUP, "root", env={"PATH": tmp_path, "RDMA_VM_CACHE": tmp_path / "cache"})
    assert done.returncode == 125
    assert "apt-get install bubblewrap mmdebstrap" in done.err


def on_small_disk(disk, size, *argv):
    bwrap = ("bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", disk)
    return call(*bwrap, *argv, env={"RDMA_VM_CACHE": disk})


def test_small_disk_is_refused_before_the_work(tmp_path):
    done = on_small_disk(tmp_path, 1 << 24, SETUP, "root")
    assert done.returncode == 125
    assert f"the disk that holds {tmp_path}" in done.err
    assert "RDMA_VM_CACHE" in done.err


def test_disk_that_fills_up_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"is full\. Free some space"):
        Step("copying", tmp_path / "log").run(["cp", "/etc/passwd", "/dev/full"])


def test_failed_step_shows_its_output_log_and_remedy(tmp_path):
    with pytest.raises(SetupError) as failure:
        Step("baking", tmp_path / "log").run(
            ["sh", "-c", "echo no flour; exit 3"], remedies={"no eggs": "Hen.", "flour": "Mill."}
        )
    assert str(failure.value) == f"baking failed:\nno flour\nThe full log is {tmp_path}/log\nMill."


def test_interrupted_work_is_resumed_and_finished_work_is_kept(tmp_path):
    seen = []

    def fill(path):
        seen.append((path / "half").exists())
        (path / "half").touch()
        if len(seen) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.refresh(tmp_path, fill, "one")
    for version in ("one", "one", "two", "two"):
        cache.refresh(tmp_path, fill, version)
    assert seen == [False, True, True]


def test_ctrl_c_leaves_no_process_and_no_half_made_layer():
    base = root.base().parent
    # Hard links need the cache on the disk of the root.
    with tempfile.TemporaryDirectory(dir=base.parent) as name:
        (Path(name) / base.name).symlink_to(base)

        def half_made():
            return [tree for tree in Path(name).glob("root-*/tree") if base.name not in tree.parts]

        env = {**os.environ, "RDMA_VM_CACHE": name}
        with subprocess.Popen(
            [*INTERRUPTIBLE, SETUP, "root"], env=env, start_new_session=True
        ) as setup:
            wait_until(lambda: len(half_made()) == 2)
            os.killpg(setup.pid, signal.SIGINT)
        assert (setup.returncode, half_made()) == (-signal.SIGINT, [])
        wait_until(
            lambda: call("sh", "-c", 'grep -qs "$0" /proc/*/cmdline', f"{name}/[r]").returncode
        )


def test_ctrl_c_as_a_child_starts_ends_it_before_the_cleaning_up(tmp_path, monkeypatch):
    children, start = [], subprocess.Popen

    def start_and_interrupt(*args, **options):
        children.append(start(*args, **options))
        signal.raise_signal(signal.SIGINT)
        return children[0]

    monkeypatch.setattr(subprocess, "Popen", start_and_interrupt)
    # A job in the background starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Step("waiting", tmp_path / "log").run(["sleep", "10000"])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert children[0].wait(20) == -signal.SIGKILL


def test_jobs_run_side_by_side(tmp_path):
    def meet(mine, theirs):
        (tmp_path / mine).touch()
        wait_until((tmp_path / theirs).exists)
        return mine * 100_000

    results = process.side_by_side(lambda: meet("a", "b"), lambda: meet("b", "a"))
    assert results == ["a" * 100_000, "b" * 100_000]


def test_failing_job_stops_the_others(tmp_path):
    def endless():
        Step("waiting", tmp_path / "log").run(["sh", "-c", "echo $$; exec sleep 10000"])

    def failing():
        wait_until(lambda: (tmp_path / "log").exists() and (tmp_path / "log").read_text())
        raise SetupError("no flour")

    with pytest.raises(SetupError) as failure:
        process.side_by_side(endless, failing)
    assert str(failure.value) == "no flour"
    wait_until(lambda: not is_running(int((tmp_path / "log").read_text())))


def test_killed_job_is_reported():
    with pytest.raises(SetupError, match="was killed"):
        process.side_by_side(lambda: signal.raise_signal(signal.SIGKILL))


def test_fingerprint_follows_sources_only(tmp_path):
    file = tmp_path / "a.rs"
    file.write_text("a")
    first = cache.fingerprint([tmp_path])
    (tmp_path / "target").mkdir()
    (tmp_path / "target/a.o").touch()
    assert cache.fingerprint([tmp_path]) != first
    (tmp_path / "target/CACHEDIR.TAG").touch()
    assert cache.fingerprint([tmp_path]) == first
    os.utime(file, ns=(0, file.stat().st_mtime_ns - 1))
    assert cache.fingerprint([tmp_path]) != first


def test_mirror_is_found_before_the_first_update(apt):
    (apt / "sources.list").write_text(
        "deb http://vendor.invalid/debian bookworm main\n"
        "deb http://security.invalid/debian-security bookworm-security main\n"
        "deb http://mirror.invalid/pub bookworm main\n"
        "deb http://mirror.invalid/pub bookworm-updates main\n"
    )
    assert network.mirror() == "http://mirror.invalid/pub/"


def test_mirror_is_found_in_a_mirror_list(apt):
    (apt / "mirrors").write_text("# comment\nhttps://mirror.invalid/debian\n")
    (apt / "sources.list").write_text(f"deb mirror+file://{apt}/mirrors trixie main\n")
    assert network.mirror() == "https://mirror.invalid/debian"


def test_host_without_a_mirror_is_told_to_name_one(apt):
    with pytest.raises(SetupError, match="RDMA_VM_MIRROR"):
        network.mirror()


def test_proxy_of_apt_is_used(apt):
    with (apt / "apt.conf").open("a") as config:
        config.write('Acquire::http::Proxy "http://proxy.invalid:3142";\n')
    assert network.apt_environment()["http_proxy"] == "http://proxy.invalid:3142"


def test_only_network_settings_enter_the_root():
    env = {"no_proxy": "a.invalid", "RUSTFLAGS": "-O"}
    done = call(TOP / "scripts/in-root", "sh", "-c", 'echo "$no_proxy/$RUSTFLAGS"; exit 7', env=env)
    assert (done.returncode, done.out) == (7, "a.invalid/\n")


def test_only_registry_settings_of_cargo_are_taken(tmp_path, monkeypatch):
    registry = '[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+x"\n'
    (tmp_path / "config.toml").write_text(registry + '[build]\nrustc-wrapper = "sccache"\n')
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    assert tomllib.loads(network.cargo_config()) == tomllib.loads(registry)


@pytest.mark.parametrize("form", ["tree", "tarball"])
def test_own_source_must_be_of_the_series(tmp_path, monkeypatch, form):
    compilers = root.build()
    monkeypatch.setattr(root, "build", lambda: compilers)
    monkeypatch.setenv("RDMA_VM_CACHE", str(tmp_path / "cache"))

    def offer(series):
        tree = tmp_path / f"my linux, {series}"
        tree.mkdir()
        (tree / "Makefile").write_text("VERSION = {}\nPATCHLEVEL = {}\n".format(*series.split(".")))
        with tarfile.open(f"{tree}.tar.xz", "w:xz") as tarball:
            tarball.add(tree, "linux")
        monkeypatch.setenv("RDMA_VM_LINUX", str(tree) if form == "tree" else f"{tree}.tar.xz")
        return source.ensure()

    assert (offer(source.SERIES).tree / "Makefile").is_file()
    with pytest.raises(SetupError, match=r"holds Linux 6\.12\. Set RDMA_VM_LINUX"):
        offer("6.12")


def test_accelerator_can_be_chosen(monkeypatch):
    for name, expected in (("kvm", True), ("tcg", False)):
        monkeypatch.setenv("RDMA_VM_ACCEL", name)
        assert host.use_kvm() is expected
    monkeypatch.setenv("RDMA_VM_ACCEL", "fast")
    with pytest.raises(SetupError, match="must be kvm or tcg"):
        host.use_kvm()
