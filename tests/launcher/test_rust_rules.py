# SPDX-License-Identifier: GPL-2.0
"""The linters of rust/ and the table of callbacks, on a copy that has faults planted."""

import shutil

import pytest
from dev import operations, rust_rules
from support import call

from rdma_vm.provision import source
from rdma_vm.provision.checkout import TOP

TESTS = "#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]\n#[kunit_tests(a)]\nmod tests { use crate::verbs; }\n"


@pytest.fixture
def top(tmp_path):
    shutil.copytree(TOP / "rust", tmp_path / "rust")
    return tmp_path


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("name", "text", "breach"),
    [
        ("support/a.rs", "use crate::common::log;", "1: `support` uses `common`"),
        ("support/a/b.rs", "use super::super::super::verbs;", "1: `support` uses `verbs`"),
        ("rdma/common/a.rs", "use crate::{\n support::{a, b},\n verbs,\n};", "3: `common` uses"),
        ("rdma/consumer/a.rs", "fn f(_: crate::Udata) {}", "1: `consumer` uses `uverbs`"),
        ("rdma/uverbs/a.rs", "$crate::port::f()", "1: `uverbs` uses `device`"),
        ("rdma/device/a.rs", "use crate::*;", "1: `device` uses `*`"),
        ("rdma/device/a.rs", f"{TESTS}use crate::qp;", "4: `device` uses `verbs`"),
    ],
)
def test_upward_import_is_found(top, name, text, breach):
    (file := top / "rust" / name).parent.mkdir(exist_ok=True)
    file.write_text(text)
    (found,) = rust_rules.upward_imports(top)
    assert found.startswith(f"rust/{name}:{breach}")


def test_downward_imports_prose_and_tests_are_let_through(top):
    (top / "rust/rdma/uverbs/a.rs").write_text(
        "use crate::{common::{log, verbs}, wc, Sleepable};\nuse super::device;\n"
        f'/// [`crate::verbs`]\nconst A: &str = "crate::verbs";\n{TESTS}'
    )
    assert list(rust_rules.upward_imports(top)) == []


@pytest.mark.parametrize("line", ["f();", "{ f() }", "// }", 'f(\'}\', "\\"}");', "f::<'a>('{');"])
def test_unsafe_block_may_have_ten_lines_and_no_more(top, line):
    def block(lines):
        return "unsafe {\n" + f"{line}\n" * (lines - 2) + "}\n"

    (top / "rust/support/a.rs").write_text(block(10) + block(11))
    assert list(rust_rules.long_unsafe_blocks(top)) == [
        "rust/support/a.rs:11: `unsafe` block of 11 lines, over 10"
    ]


@pytest.mark.parametrize(
    "planted", ["", "// ops.alloc_pd = Some(a::<T>);", "ops.alloc_pd = Some(a);"]
)
def test_callback_that_reaches_no_driver_is_missing(top, planted):
    linux = source.ensure().tree
    assert "``alloc_pd``" not in operations.page(top, linux)
    edit(top / "rust/rdma/verbs/pd.rs", "ops.alloc_pd = Some(create::<T>);", planted)
    assert operations.page(top, linux).count("``alloc_pd``") == 6


def test_stale_page_fails_until_it_is_fixed(top):
    for name in ("scripts", "tools/dev", "tools/rdma-vm", "Documentation"):
        shutil.copytree(TOP / name, top / name)
    edit(top / "rust/rdma/verbs/mw.rs", "self.ops.alloc_mw = Some(create::<T>);", "")
    lint = (top / "scripts/lint", "operations")
    done = call(*lint)
    assert (done.returncode, f"{operations.PAGE} is stale" in done.out) == (1, True)
    assert [call(*lint, "--fix").returncode, call(*lint).returncode] == [0, 0]
    assert "``alloc_mw``" in (top / operations.PAGE).read_text()
