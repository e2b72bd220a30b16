# SPDX-License-Identifier: GPL-2.0
"""What the author of a --module is told when it does not build, load or bind, or panics."""

import re
import shutil

import pytest
from support import RDMA_VM, call, named_log

from rdma_vm.provision.checkout import TOP

SANDBOX = r"[ (]/(module|src|crate|out|kbuild|linux)/"
PROBE = "        let sample = Sample {"

# One device for each result of a probe.
PLATFORM_DRIVER = """
#include <linux/platform_device.h>
static const int results[] = { 0, -ENODEV, -EPROBE_DEFER, -ENOTSUPP };
static int probe(struct platform_device *device)
{
    dev_info(&device->dev, "probing number %d\\n", device->id);
    return results[device->id];
}
static struct platform_driver driver = { .probe = probe, .driver.name = "toy" };
static int start(void)
{
    for (int id = 0; id < ARRAY_SIZE(results); id++)
        platform_device_register_simple("toy", id, NULL, 0);
    return platform_driver_register(&driver);
}
"""


def rust_module(directory, *edits):
    """Returns the source of a copy of the sample, with each pair of `edits` applied."""
    file = shutil.copytree(TOP / "samples/rdma_sample", directory) / "rdma_sample.rs"
    text = file.read_text()
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    file.write_text(text)
    return file


def c_module(directory, source):
    """Returns the file of a module, whose `source` defines start() and begins on line 2."""
    directory.mkdir()
    (directory / "Kbuild").write_text("obj-m += mine.o\n")
    ending = 'module_init(start); MODULE_DESCRIPTION("mine"); MODULE_LICENSE("GPL");'
    (file := directory / "mine.c").write_text(f"#include <linux/module.h>\n{source}\n{ending}\n")
    return file


def run(*files):
    modules = (f"--module={file.parent}" for file in files)
    return call(RDMA_VM, "--driver=none", *modules, "--", "sh", "-c", "echo ran; exit 7")


def line_of(text, file):
    return file.read_text().partition(text)[0].count("\n") + 1


def messages(done):
    """Maps the first clause of each message to the kernel's lines under it, without their times."""
    found = re.findall(r"rdma-vm: (.*); the log is .*\n((?:  \[.*\n)+)", done.err)
    return {summary: re.findall(r"(?m)^  \[.*?\] (.*)", lines) for summary, lines in found}


@pytest.fixture
def mine(tmp_path):
    """Where a module goes. Its name means something to a shell, to make and to re.sub()."""
    return tmp_path / r"my $driver \1"


def test_each_probe_that_binds_nothing_is_told_and_the_command_runs(tmp_path, mine):
    failure = r'dev_err!(pdev, "old firmware\n"); Result::<()>::Err(EINVAL)?;'
    done = run(
        rust_module(mine, (PROBE, failure + PROBE)), c_module(tmp_path / "c", PLATFORM_DRIVER)
    )
    assert (done.returncode, done.out) == (7, "ran\n"), done.err
    assert messages(done) == {
        "in the guest, driver rdma_sample failed to probe 0000:00:03.1 with EINVAL": [
            "rdma_sample 0000:00:03.1: old firmware",
            "rdma_sample 0000:00:03.1: probe with driver rdma_sample failed with error -22",
        ],
        "in the guest, driver toy declined toy.1 with ENODEV": [
            "toy toy.0: probing number 0",
            "toy toy.1: probing number 1",
            "toy toy.1: probe with driver toy rejects match -19",
        ],
        "in the guest, driver toy deferred its probe of toy.2": [
            "toy toy.2: probing number 2",
            "toy toy.2: Driver toy requests probe deferral",
        ],
        "in the guest, driver toy failed to probe toy.3 with ENOTSUPP": [
            "toy toy.3: probing number 3",
            "toy toy.3: probe with driver toy failed with error -524",
        ],
    }


def test_refused_registration_gives_its_cause(mine):
    roce = """impl rdma::roce::Operations for Sample<'_> {
        fn port_of(&self, _: &support::net::Device) -> Option<u32> { None }
    }"""
    enabling = "let mut device = Unregistered::new(sleepable)?;"
    enabling += "device.enable_roce(rdma::roce::Version::V2); device"
    edits = (
        ("struct Driver;", f"struct Driver;{roce}"),
        ("Unregistered::new(sleepable)?", enabling),
    )
    done = run(rust_module(mine, *edits))
    assert (done.returncode, done.out) == (7, "ran\n"), done.err
    summary = "in the guest, driver rdma_sample failed to probe 0000:00:03.1 with EINVAL"
    cause = "enable_roce needs enable_kernel_verbs and enable_kernel_ahs, for its GSI QP"
    assert messages(done)[summary][0].endswith(cause)


def test_failed_init_ends_the_run_with_its_words_and_its_error(mine):
    source = r"""#include <rdma/ib_source_gid.h>
        static int start(void) { pr_info("no luck\n"); return -EDOM; }"""
    done = run(c_module(mine, source))
    assert (done.returncode, done.out) == (125, "")
    summary = "the guest cannot load mine: EDOM, Numerical argument out of domain"
    assert messages(done) == {summary: ["no luck"]}


def test_panic_has_the_users_path_and_rusts_names(mine):
    panic = 'assert!(self.registers.read32(0) == 0, "planted");'
    file = rust_module(mine, ("Ok(attributes)", f"{panic} Ok(attributes)"))
    done = run(file)
    assert (done.returncode, done.out) == (125, "")
    place = f"{file}:{line_of(panic, file)}"
    assert f"panicked at {place}:" in done.err
    assert " core::panicking::panic_fmt" in done.err
    probe = r"<rdma_sample::Driver as rdma::[\w:]+>::probe \(.*"
    assert re.search(probe + re.escape(f"{file}:"), done.err), done.err
    assert "] ? " not in re.sub(" +", " ", done.err)
    decoded = named_log(done.err.partition("reported")[2]).partition("report again")[2]
    assert " ? " in decoded
    assert not re.search(rf"{SANDBOX}|_R[A-Z]\w*Cs", done.err + decoded)


def test_rustcs_first_errors_are_whole(mine):
    # The log's last lines would show only the last of these.
    more = "".join(f'const _: u8 = "/module/{number}";\n' for number in range(12))
    edits = (
        ("type Context = Context", "type Context = u32"),
        ("struct Driver;", f"struct Driver;\n{more}"),
    )
    file = rust_module(mine, *edits)
    done = run(file)
    assert (done.returncode, done.out) == (125, "")
    heading, *errors, ending = done.err.partition(" failed:\n")[2].split("\n\n")
    assert heading.startswith("error[E0277]: the trait bound `u32: ")
    assert f"--> {file}:{line_of('type Context', file)}:" in heading
    assert re.search(rf"\nnote: required by .*\n +--> {re.escape(str(TOP))}/rust/rdma/", heading)
    assert "^ required by this bound in `Provider::Context`" in heading.splitlines()[-1]
    quoted = [re.search(r'\| const _: u8 = "(.*)";', error)[1] for error in errors]
    assert quoted == [f"/module/{number}" for number in range(4)]
    assert ending.startswith("... and 8 more.\nThe full log is ")
    assert not re.search(SANDBOX, done.err)


def test_gccs_first_errors_are_whole(mine):
    file = c_module(
        mine, "static int start(void) { kfree(NULL, 2); return 0; }\n" + "nonsense;\n" * 9
    )
    done = run(file)
    assert (done.returncode, done.out) == (125, "")
    lines = done.err.partition(" failed:\n")[2].partition("\n\n")[0].splitlines()
    assert lines[0] == f"{file}: In function 'start':"
    assert lines[1] == f"{file}:2:26: error: too many arguments to function 'kfree'"
    assert lines[2].startswith("    2 | static int start(void)")
    assert lines[-4].endswith(f" from {file}:1:")
    with open(re.fullmatch(r"(.*):\d+:\d+: note: declared here", lines[-3])[1]) as header:
        assert lines[-2].partition("| ")[2] in header.read()
    assert not re.search(SANDBOX, done.err)


def test_missing_symbol_is_the_whole_message(mine):
    done = run(c_module(mine, "int absent(void); static int start(void) { return absent(); }"))
    assert done.returncode == 125
    assert re.search(r"failed:\nERROR: modpost: .*absent.* undefined!\nThe full log", done.err)


def test_failure_of_make_itself_is_shown(mine):
    (file := c_module(mine, "")).with_name("Kbuild").write_text("nonsense\n")
    done = run(file)
    assert done.returncode == 125
    assert f"\n{mine}/Kbuild:1: *** missing separator" in done.err.replace("/./", "/")
