# SPDX-License-Identifier: GPL-2.0
"""Choosing a kernel, and adding options to one."""

import pytest
from support import RDMA_VM, RXE, call

from rdma_vm.arguments import parse
from rdma_vm.provision import kernels, root, source

FRAGMENT = """\
# A comment
CONFIG_A=y
CONFIG_B=m
# CONFIG_C is not set
CONFIG_D="a # \\"b\\""
CONFIG_E=-1
"""
SETTINGS = {
    "CONFIG_A": "y",
    "CONFIG_B": "m",
    "CONFIG_C": "n",
    "CONFIG_D": '"a # \\"b\\""',
    "CONFIG_E": "-1",
}


def test_default_is_debians_binary_kernel(monkeypatch):
    monkeypatch.delenv("RDMA_VM_LINUX", raising=False)
    done = call(*RXE, "--memory=256M", "--", "uname", "-v")
    version = root.installed(source.debian_root())[source.PACKAGE]
    assert f"Debian {version} " in done.out, done.err


def test_what_takes_a_build_makes_release_the_default(tmp_path, monkeypatch):
    monkeypatch.delenv("RDMA_VM_LINUX", raising=False)
    (tmp_path / "fragment").write_text(FRAGMENT)
    for option in ("--gdb", f"--linux={tmp_path}", f"--kernel-config={tmp_path}/fragment"):
        assert kernels.chosen(parse([option])) == "release"
    monkeypatch.setenv("RDMA_VM_LINUX", str(tmp_path))
    assert kernels.chosen(parse([])) == "release"


@pytest.mark.parametrize("word", ["kunit.enable=1", "quiet kunit.enable=Y", "kunit.enable"])
def test_kunit_on_debians_kernel_is_refused_before_any_work(tmp_path, word):
    argv = (RDMA_VM, "--kernel=debian", "--append", word, "--", "true")
    done = call(*argv, env={"RDMA_VM_CACHE": tmp_path})
    assert (done.returncode, list(tmp_path.iterdir())) == (125, [])
    assert "has no KUnit. Use --kernel debug or --kernel release" in done.err


def test_module_that_needs_kunit_is_told_so(tmp_path):
    (tmp_path / "Kbuild").write_text("obj-m += mine.o\n")
    (tmp_path / "mine.c").write_text("""#include <kunit/test.h>
        void check(struct kunit *test);
        void check(struct kunit *test) { KUNIT_FAIL(test, "no"); }
        MODULE_DESCRIPTION("mine"); MODULE_LICENSE("GPL");\n""")
    done = call(*RXE, "--kernel=debian", "--module", tmp_path, "--", "true")
    assert (done.returncode, "has no KUnit" in done.err) == (125, True), done.err


def settings_in(tmp_path, *texts):
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_bytes(text if isinstance(text, bytes) else text.encode())
    return parse([f"--kernel-config={tmp_path}/{i}" for i in range(len(texts))]).kernel_settings


@pytest.mark.parametrize(
    "text",
    [
        FRAGMENT,
        FRAGMENT.rstrip(),
        "\ufeff" + FRAGMENT.replace("\n", "\r\n"),
        FRAGMENT.replace("\n", " \n\n\t").replace("=", " = "),
        FRAGMENT.replace("=y", "=Y # why").replace("=m", "=M"),
        FRAGMENT.replace("# CONFIG_C is not set", "CONFIG_C=n"),
    ],
    ids=["clean", "unended", "windows", "spaced", "capitals", "n"],
)
def test_fragment_is_read_however_it_was_saved(tmp_path, text):
    assert settings_in(tmp_path, text) == SETTINGS


def test_last_fragment_wins(tmp_path):
    assert settings_in(tmp_path, FRAGMENT, "CONFIG_A=n") == SETTINGS | {"CONFIG_A": "n"}


@pytest.mark.parametrize(
    "line", [b"config_a=y", b"CONFIG_A", b"A=y", b"CONFIG_A=$(id)", "CONFIG_A=y".encode("utf-16")]
)
def test_line_that_makes_no_sense_is_named(tmp_path, line, capsys):
    with pytest.raises(SystemExit):
        settings_in(tmp_path, b"# fine\n" + line)
    assert f"{tmp_path}/0:2: " in capsys.readouterr().err


def test_options_that_kconfig_overrules_are_named_before_the_build(tmp_path):
    (tmp_path / "wishes").write_text("CONFIG_NO_SUCH=y\nCONFIG_RDMA_SIW=m\nCONFIG_X86=n\n")
    done = call(*RXE, "--kernel-config", tmp_path / "wishes", "--", "true")
    assert done.returncode == 125
    assert "dropped CONFIG_NO_SUCH=y, CONFIG_X86=n. Mend the fragment of --kernel" in done.err
