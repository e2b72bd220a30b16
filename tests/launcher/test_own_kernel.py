# SPDX-License-Identifier: GPL-2.0
"""--linux, with a kernel that is built already."""

import pytest
from support import RDMA_VM, call

from rdma_vm.provision import kernels


@pytest.fixture(scope="module")
def debug():
    return kernels.ensure("debug").build


def test_built_kernel_boots_as_it_is(debug):
    script = "grep -m1 -o kasan_report /proc/kallsyms; ibv_devinfo"
    done = call(RDMA_VM, "--linux", debug, "--driver", "c", "--", "sh", "-ec", script)
    assert done.returncode == 0, done.err
    assert done.out.startswith("kasan_report\n")
    assert "PORT_ACTIVE" in done.out


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("CONFIG_VIRTIO_PCI=y", "CONFIG_VIRTIO_PCI=m", [], "lacks CONFIG_VIRTIO_PCI=y. Enable"),
        ("CONFIG_9P_FS=y", "", [], "lacks CONFIG_9P_FS. Enable them"),
        ("CONFIG_9P_FS=y", "CONFIG_9P_FS=m", [], "vmlinux is missing"),
        ("CONFIG_VMXNET3=m", "", [], "lacks CONFIG_VMXNET3. Enable them"),
        ("CONFIG_INTEL_IOMMU=y", "", ["--iommu"], "lacks CONFIG_INTEL_IOMMU=y"),
        ("CONFIG_VIRTIO_BLK=y", "", ["--disk", "1G"], "lacks CONFIG_VIRTIO_BLK."),
        ("CONFIG_VIRTIO_FS=y", "", ["--share", "."], "lacks CONFIG_VIRTIO_FS. Enable them"),
        ("CONFIG_VIRTIO_FS=y", "", [], "vmlinux is missing"),
        ("CONFIG_VIRTIO_BLK=y", "", [], "vmlinux is missing"),
        ("CONFIG_PVH=y", "", [], "bzImage is missing"),
        ("", "", ["--kernel", "debug"], "--kernel does not apply"),
    ],
)
def test_unfit_kernel_is_explained(debug, tmp_path, old, new, options, message):
    (tmp_path / ".config").write_text((debug / ".config").read_text().replace(old, new))
    done = call(RDMA_VM, "--linux", tmp_path, *options, "--", "true")
    assert done.returncode == 125
    assert message in done.err
