# SPDX-License-Identifier: GPL-2.0
"""scripts/graft, from a checkout without .git, on the few files of a kernel that it reads."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import call

from rdma_vm.provision import source
from rdma_vm.provision.checkout import TOP

HOOKED = (
    "drivers/infiniband/Kconfig",
    "drivers/infiniband/Makefile",
    "Documentation/infiniband/index.rst",
)
CRATE = "drivers/infiniband/rust/rdma"
RECORD = "drivers/infiniband/rust/.grafted"


@pytest.fixture
def checkout(tmp_path):
    top = tmp_path / "my checkout"
    for name in ("scripts", "tools", "abi", "rust", "drivers", "include", "Documentation"):
        shutil.copytree(TOP / name, top / name)
    shutil.copy(TOP / "Kconfig", top)
    return top


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "-my 'linux'"
    linux = source.ensure().tree
    for name in ("Makefile", *HOOKED):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(linux / name, top / name)
    return top


@pytest.fixture
def graft(checkout, tree):
    def run(status=0):
        done = call(checkout / "scripts/graft", "--", tree.name, cwd=tree.parent)
        assert done.returncode == status, done.err
        assert done.err.startswith("graft: ")
        return done.err

    return run


@pytest.fixture
def refusal(graft, tree):
    def run():
        before = snapshot(tree)
        message = graft(125)
        assert snapshot(tree) == before
        return message

    return run


def snapshot(tree):
    """Tells any two states of a tree apart, even by a time stamp."""
    statuses = {str(path.relative_to(tree)): path.lstat() for path in (tree, *tree.rglob("*"))}
    return {name: (it.st_ino, it.st_size, it.st_ctime_ns) for name, it in statuses.items()}


def append(file, text):
    file.write_text(file.read_text() + text)


def test_help_names_the_series():
    done = call(TOP / "scripts/graft", "--help")
    assert done.returncode == 0
    assert f"Linux {source.SERIES} " in " ".join(done.out.split())


def test_adds_each_part_and_one_line_to_each_of_three_files(graft, tree):
    before = {name: (tree / name).read_text().splitlines() for name in HOOKED}
    graft()
    for name, place in {
        "rust/rdma/verbs/qp.rs": f"{CRATE}/verbs/qp.rs",
        "rust/.kunitconfig": "drivers/infiniband/rust/.kunitconfig",
        "Kconfig": "drivers/infiniband/rust/Kconfig",
        "abi/efa/user.rs": "drivers/infiniband/hw/efa_rust/abi/user.rs",
        "drivers/infiniband/hw/vmw_pvrdma_rust/qp.rs": "",
        "include/rdma/ib_source_gid.h": "",
        "include/uapi/rdma/vmw_pvrdma_rust-abi.h": "",
    }.items():
        assert (tree / (place or name)).read_bytes() == (TOP / name).read_bytes()
    for name, old in before.items():
        new = (tree / name).read_text().splitlines()
        assert len(new) == len(old) + 1
        assert [line for line in new if line in old] == old


def test_names_only_pages_that_the_tree_has(graft, tree):
    graft()
    text = "".join(file.read_text() for file in tree.rglob("*.rs*"))
    linked = re.findall(r":doc:`(?:[^`<]*<)?([^`>]*)", text)
    named = re.findall(r"Documentation/\S*\.rst", text)
    assert linked
    assert named
    for page in (*named, *(f"Documentation/infiniband/{name}.rst" for name in linked)):
        assert (tree / page).is_file()


def test_drivers_find_their_interfaces_in_the_tree(graft, tree):
    graft()
    modules = [
        file.parent / path
        for file in tree.rglob("*.rs")
        for path in re.findall(r'#\[path = "(.*)"\]', file.read_text())
    ]
    assert {"efa.rs", "macros.rs", "pvrdma.rs"} <= {module.name for module in modules}
    assert all(module.is_file() for module in modules)


def test_second_run_changes_nothing(graft, tree):
    graft()
    before = snapshot(tree)
    assert "up to date" in graft()
    assert snapshot(tree) == before


def test_follows_the_checkout_and_keeps_other_files(graft, checkout, tree):
    graft()
    (tree / CRATE / "verbs/wr/mine.rs").write_text("mine")
    untouched = snapshot(tree)[f"{CRATE}/verbs/pd.rs"]
    append(checkout / "rust/rdma/verbs/qp.rs", "// edited\n")
    (checkout / "rust/rdma/new.rs").write_text("new")
    for directory in ("verbs/wr", "consumer"):
        shutil.rmtree(checkout / "rust/rdma" / directory)
    graft()
    assert (tree / CRATE / "verbs/qp.rs").read_text().endswith("// edited\n")
    assert (tree / CRATE / "new.rs").read_text() == "new"
    assert os.listdir(tree / CRATE / "verbs/wr") == ["mine.rs"]
    assert not (tree / CRATE / "consumer").exists()
    assert snapshot(tree)[f"{CRATE}/verbs/pd.rs"] == untouched


def test_leaves_behind_what_a_build_or_an_editor_made(graft, checkout):
    graft()
    made = ("bindings/generated.rs", "exports_generated.h", "exports.o", ".exports.o.cmd")
    for name in (*made, "rdma/librdma.rmeta", "rdma/qp.rs~", "rdma/.#qp.rs"):
        (checkout / "rust" / name).write_text("made")
    assert "up to date" in graft()


def test_run_that_was_cut_short_is_finished(graft, tree):
    graft()
    for name in (RECORD, f"{CRATE}/verbs/wr.rs"):
        (tree / name).unlink()
    assert "2 written" in graft()


def test_spares_a_tree_that_shares_files_by_hard_links(graft, tree, tmp_path):
    twin = Path(shutil.copytree(tree, tmp_path / "twin", copy_function=os.link))
    before = [(twin / name).read_text() for name in HOOKED]
    graft()
    assert [(twin / name).read_text() for name in HOOKED] == before


@pytest.mark.parametrize(
    "make", [lambda it: it.write_text("mine"), Path.mkdir, lambda it: it.symlink_to("nowhere")]
)
def test_refuses_to_replace_a_foreign_file(refusal, tree, make):
    make(tree / "Documentation/infiniband/efa_rust.rst")
    assert "Documentation/infiniband/efa_rust.rst" in refusal()


@pytest.mark.parametrize("removed", [False, True])
def test_refuses_to_lose_an_edit_in_the_tree(graft, refusal, checkout, tree, removed):
    graft()
    append(tree / CRATE / "verbs/qp.rs", "// mine\n")
    if removed:
        (checkout / "rust/rdma/verbs/qp.rs").unlink()
    assert f"{CRATE}/verbs/qp.rs" in refusal()


@pytest.mark.parametrize("line", ["nonsense", f"{'0' * 64}  /outside", f"{'0' * 64}  a/../../b"])
def test_refuses_a_damaged_record(graft, refusal, tree, line):
    graft()
    append(tree / RECORD, f"{line}\n")
    assert f"{RECORD} is damaged" in refusal()


@pytest.mark.parametrize("series", ["6.12", f"{source.SERIES}0"])
def test_refuses_another_version_by_name(refusal, tree, series):
    makefile = tree / "Makefile"
    version = "VERSION = {}\nPATCHLEVEL = {}\n"
    ours, other = (version.format(*name.split(".")) for name in (source.SERIES, series))
    makefile.write_text(makefile.read_text().replace(ours, other))
    message = refusal()
    assert f"holds Linux {series}," in message
    assert f"Linux {source.SERIES} " in message


def test_refuses_what_is_no_kernel(refusal, graft, tree):
    (tree / "Makefile").write_text("all:\n")
    assert "does not hold the source of Linux" in refusal()
    shutil.rmtree(tree)
    assert "does not hold the source of Linux" in graft(125)
    assert not tree.exists()


@pytest.mark.parametrize("name", HOOKED)
def test_refuses_a_tree_with_no_place_for_its_line(refusal, tree, name):
    (tree / name).write_text("# Rewritten\n")
    assert f"{name} lacks the line" in refusal()


def test_refuses_a_package_of_headers(refusal, tree):
    shutil.rmtree(tree / "Documentation")
    assert "index.rst is missing" in refusal()
