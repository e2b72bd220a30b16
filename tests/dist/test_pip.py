# SPDX-License-Identifier: GPL-2.0
"""The Python package, as pip installs it into a virtual environment."""

import shutil

from support import HAS_EXTENDED_CQ, call, make

from rdma_vm import VERSION
from rdma_vm.provision import checkout, host
from rdma_vm.provision.checkout import TOP

PYTHON = "/usr/bin/python3"


def test_pip_gives_the_command_the_package_and_the_plugin(work):
    version = call(PYTHON, "-c", "import sys; print(sys.version_info[1])").out.strip()
    host.require({"python3-venv": f"/usr/lib/python3.{version}/ensurepip"})
    venv = work / "my venv"
    assert call(PYTHON, "-m", "venv", venv).returncode == 0
    shutil.copytree(TOP / "samples/pytest", work / "tests")
    clean = ("env", "-uPYTHONPATH", "-uPYTEST_DISABLE_PLUGIN_AUTOLOAD")

    def install(*what):
        done = call(*clean, venv / "bin/pip", "install", "--force-reinstall", *what)
        assert done.returncode == 0, done.err
        files = (it for it in venv.glob("lib/*/site-packages/rdma_vm/**/*") if it.suffix != ".pyc")
        return {file: file.stat().st_mode for file in files}

    assert install(f"git+{TOP.as_uri()}", "pytest-xdist", "mypy") == install(
        make("-s", "wheel").out.strip()
    )

    def use(program, *argv):
        # As for a user who may not write to it.
        read_only = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", venv, venv)
        done = call(*read_only, *clean, venv / "bin" / program, *argv, cwd=work, timeout=1800)
        assert done.returncode == 0, done.out + done.err
        return done.out

    try:
        assert use("rdma-vm", "--version") == f"rdma-vm {VERSION}\n"
        assert "Success" in use("mypy", "--strict", "tests")
        assert "2 passed" in use("pytest", "--numprocesses=2", "tests")
        script = f"{HAS_EXTENDED_CQ} && ibv_devinfo"
        assert "PORT_ACTIVE" in use("rdma-vm", "--", "sh", "-c", script)
    finally:
        for top in venv.glob("lib/*/site-packages/rdma_vm/checkout"):
            shutil.rmtree(checkout.installed_build(top), True)
