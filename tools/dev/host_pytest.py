# SPDX-License-Identifier: GPL-2.0
"""scripts/pytest: pytest is pure Python, so the host's interpreter can run that of a root."""

import os
import sys
from pathlib import Path

from rdma_vm.provision import checkout, root

_PLUGINS = ("xdist.plugin", "rdma_vm.pytest_plugin")


def libraries() -> Path:
    """Returns the directory that has pytest and its plugins."""
    tree = root.layer(root.base(), ["python3-pytest-xdist"], "pytest")
    return tree / "usr/lib/python3/dist-packages"


def main(argv: list[str]) -> int:
    """Becomes pytest."""
    paths = (libraries(), checkout.TOP / "tools/rdma-vm", checkout.TOP / "tools")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    plugins = (word for plugin in _PLUGINS for word in ("-p", plugin))
    os.execv(sys.executable, [sys.executable, "-sm", "pytest", *plugins, *argv])
