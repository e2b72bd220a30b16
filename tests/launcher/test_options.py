# SPDX-License-Identifier: GPL-2.0
"""The command line, without booting."""

import pytest

from rdma_vm.arguments import parse


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["ls"], "put -- before the command"),
        (["--dev", "rxe"], "unknown argument '--dev'"),
        (["--cpus", "9"], "not a number from 1 to 8"),
        (["--memory", "lots"], "not a size"),
        (["--memory", "255M"], "not between 256M and the host's"),
        (["--memory", "999999G"], "not between 256M and the host's"),
        (["--disk", "0"], "not between 1M and 1048576M"),
        (["--disk", "1025G"], "not between 1M and 1048576M"),
        (["--module", "/usr"], "not a directory with a Kbuild"),
        (["--linux", "/no/such/place"], "does not exist"),
        (["--package", "a,b"], "not the name of a Debian package"),
        (["--package", "gcc-"], "not the name of a Debian package"),
        (["--package", "?name(.)"], "not the name of a Debian package"),
        (["--timeout", "0"], "not a number of seconds"),
        (["--timeout", "nan"], "not a number of seconds"),
        (["--timeout", "inf"], "not a number of seconds"),
        (["--env", "=x"], "not NAME=VALUE"),
        (["--emu", "'open"], "cannot split"),
        (["--append", "x" * 1701], "at most 1700 bytes"),
        (["--share", "/no/such/place"], "not a directory"),
        (["--share", "/"], "would hide the guest's own system"),
        (["--share", "/usr/lib"], "would hide the guest's own system"),
        (["--pcap", "/no/such/place/x"], "cannot write"),
        (["--tap", "no-such-tap"], "there is no interface"),
        (["--peer-run", "true"], "needs --peer"),
        (["--peer", "rxe", "--peer-wait", "0"], "needs --peer-run"),
        (["--peer-wait", "-1"], "not a number of seconds from 0"),
        (["--peer", "rxe", "--tap", "lo"], "exclude each other"),
        (["--guests", "17"], "not a number from 1 to 16"),
        (["--guests", "2", "--tap", "lo"], "exclude each other"),
        (["--root", "/no/such/place"], "does not exist"),
        (["--root", "/", "--package", "jq"], "not to that of --root"),
        (["--logs", "/etc/passwd"], "not a directory"),
        (["--node", "2"], "needs --tap"),
        (["--kernel", "debian", "--linux", "/"], "need a kernel that is built here"),
        (["--kernel", "debian", "--gdb"], "need a kernel that is built here"),
        (["--kernel-config", "/no/such/file"], "No such file or directory: '/no/such/file'"),
        (["--kernel-config", "/dev/null"], "sets no option"),
        (["--kernel-config", "/dev/zero"], "is larger than 1 MiB"),
        (["--device", "rxe", "--trace"], "need an emulated device"),
        (["--device", "rxe", "--driver", "rust"], "no Rust driver"),
        (["--provider", "ours"], "invalid choice: 'ours'"),
        (["--provider", "rust", "--device", "efa"], "only for pvrdma, which no guest has"),
        (["--provider", "rust", "--driver", "c"], "needs the Rust driver"),
        (["--provider", "rust", "--emu", "--profile esxi"], "needs the extension user-queues"),
    ],
)
def test_refusal_gives_the_reason(argv, message, capsys):
    with pytest.raises(SystemExit) as refusal:
        parse(argv)
    assert refusal.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        *("--device=efa", "--driver=c", "--kernel=debug", "--linux=/", "--cpus=1", "--memory=1G"),
        *("--disk=1G", "--peer=rxe", "--peer-run=", "--peer-wait=0", "--pcap=/dev/null"),
        *("--tap=lo", "--node=1", "--timeout=1", "--provider=rust"),
    ],
)
def test_second_value_is_refused(option, capsys):
    with pytest.raises(SystemExit) as refusal:
        parse([option, option])
    assert refusal.value.code == 2
    assert f"{option.partition('=')[0]}: can be given only once" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "providers"),
    [
        ([], ["rust"]),
        (["--driver=none", "--emu=--disable xrc,uc"], ["rust"]),
        (["--provider=rust", "--device=rxe", "--peer=pvrdma"], ["stock", "rust"]),
        (["--provider=stock", "--peer=efa"], ["stock", "stock"]),
        (["--driver=c"], ["stock"]),
        (["--emu=--profile=esxi"], ["stock"]),
        (["--emu=--disable", "--emu=all"], ["stock"]),
        (["--emu=--disable uc,user-queues,xrc"], ["stock"]),
    ],
)
def test_our_provider_is_the_default_where_it_works(argv, providers):
    options = parse(argv)
    assert [options.provider_for(device) for device in options.devices] == providers


def test_values_may_look_like_options():
    options = parse(["--emu", "--mtu 1024", "--emu", "--trace", "--", "--cpus", "--", "2"])
    assert options.emu == ["--mtu", "1024", "--trace"]
    assert (options.trace, options.cpus, options.command) == (False, None, ["--cpus", "--", "2"])


@pytest.mark.parametrize(("size", "mebibytes"), [("256", 256), ("512m", 512), ("1GiB", 1024)])
def test_sizes(size, mebibytes):
    assert parse(["--memory", size]).memory == mebibytes


@pytest.mark.parametrize(
    ("cores", "argv", "cpus"),
    [(1, [], 2), (3, [], 3), (64, [], 4), (12, ["--guests=4"], 3), (64, ["--cpus=1"], 1)],
)
def test_cpus_follow_the_hosts(monkeypatch, cores, argv, cpus):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
    assert parse(argv).cpus_each == cpus


def test_shares_are_unique_with_parents_first(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "link").symlink_to("a")
    shares = parse([f"--share={tmp_path / name}" for name in ("a", "link", ".", "a/..")]).shares
    assert [(share.path, share.aliases) for share in shares] == [
        (tmp_path, []),
        (tmp_path / "a", [tmp_path / "link"]),
    ]
