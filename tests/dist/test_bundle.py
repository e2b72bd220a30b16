# SPDX-License-Identifier: GPL-2.0
"""The bundle, under the steps of the sample CI job, on a host that has next to nothing."""

import re
import shutil
import textwrap
from pathlib import Path

from support import call, make

from rdma_vm.provision import host
from rdma_vm.provision.checkout import TOP

PROGRAMS = ("bash", "curl", "dirname", "mkdir", "realpath", "sh", "tar", "xz")
PROJECT = """\
check:
\tcc -o /tmp/count count.c -libverbs -lpvrdma && /tmp/count
\tibv_devinfo | grep -o PORT_ACTIVE
\techo '{"added": "package"}' | jq -r .added
\tflock checked sh -c '! flock -n checked true'
"""
COUNT = """#include <infiniband/pvrdmadv.h>
#include <stdio.h>
int main(void)
{
    int n, ours = pvrdmadv_is_supported(*ibv_get_device_list(&n));
    printf("%d device\\n%s\\n", n, ours ? "ours" : "stock");
}
"""


def bare_host(work, bundle):
    """No compiler, Python, network, root, home or user namespaces: only PROGRAMS."""
    host.require({"curl": "curl"})
    line = ["bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--uid", "4321"]
    line += ["--proc", "/proc", "--dev", "/dev", "--clearenv"]
    for directory in ("/usr/lib/x86_64-linux-gnu", "/usr/lib64"):
        line += ["--ro-bind", directory, directory]
    for name in ("bin", "lib", "lib64"):
        line += ["--symlink", f"usr/{name}", f"/{name}"]
    for program in PROGRAMS:
        line += ["--ro-bind", shutil.which(program), f"/usr/bin/{program}"]
    line += ["--bind", work, "/a job", "--ro-bind", bundle, "/bundle", "--chdir", "/a job/project"]
    env = {
        "BUNDLE_URL": "file:///bundle",
        "GITHUB_PATH": "/a job/path",
        "HOME": "/nonexistent",
        "RDMA_VM_LOGS": "rdma-vm-logs",
        "RUNNER_TEMP": "/a job",
    }
    for name, value in env.items():
        line += ["--setenv", name, value]
    return [*line, "--remount-ro", "/"]


def test_ci_job_runs_on_a_bare_host(work):
    bundle = Path(make("bundle", "PACKAGES=jq").out.strip())
    (project := work / "project").mkdir()
    (project / "Makefile").write_text(PROJECT)
    (project / "count.c").write_text(COUNT)
    (work / "path").touch()
    runner = bare_host(work, bundle)

    def step(script):
        path = ":".join([*(work / "path").read_text().splitlines(), "/usr/bin"])
        return call(*runner, "--setenv", "PATH", path, "bash", "-eo", "pipefail", "-c", script)

    job = (TOP / "samples/ci/github.yml").read_text()
    unpack, test = map(textwrap.dedent, re.findall(r"run: \|\n((?: {10}.*\n)+)", job))
    assert (done := step(unpack)).returncode == 0, done.err
    assert (done := step(test)).returncode == 0, done.err
    assert {"1 device", "ours", "PORT_ACTIVE", "package"} <= set(done.out.splitlines())
    assert (project / "checked").exists()
    assert "vmw_pvrdma_rust" in (project / "rdma-vm-logs/guest-console.log").read_text()

    (project / "count.c").write_text("nonsense")
    assert step(test).returncode == 2

    pair = "--device efa --peer efa --driver c --package jq -- sh -c 'ping -c1 192.0.2.2; fi_info'"
    assert "provider: efa" in (done := step(f"rdma-vm {pair}")).out, done.err
    assert " 0% packet loss" in done.out
    for options, message in (("--kernel debug", "builds nothing"), ("--package ed", "lacks ed")):
        done = step(f"rdma-vm {options} -- true")
        assert (done.returncode, message in done.err) == (125, True)
