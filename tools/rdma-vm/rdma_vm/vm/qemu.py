# SPDX-License-Identifier: GPL-2.0
"""QEMU's command line, a part at a time."""

import json
import os
import re
from pathlib import Path

from rdma_vm.options import Options
from rdma_vm.provision import debian_kernel, host
from rdma_vm.provision.kernel import Kernel

_RDMA_SLOT = 3
_KERNEL_ARGUMENTS = (
    # Booting is quiet, as the serial port is slow, but warnings still show.
    "console=ttyS0 loglevel=5",
    # An oops ends the run at once.
    "oops=panic panic=-1",
    # On a busy host the guest's clocks seem to disagree.
    "no_timer_check tsc=nowatchdog",
    "sysrq_always_enabled",
)
# These take an emulated CPU two seconds: testing the kernel's ciphers, checking the signatures of
# modules that apt has verified, and tidying ftrace's list of functions.
_DEBIAN_ARGUMENTS = (
    "cryptomgr.notests",
    "initcall_blacklist=load_system_certificate_list,ftrace_check_for_weak_functions",
    # It would sample memory all the time, and allocate as it does, which looks like a leak.
    "damon_stat.enabled=0",
)
_IOMMU_ARGUMENTS = (
    "intel_iommu=on iommu.strict=1",
    # QEMU holds the CPU while it passes a mapping on, page by page: half a minute for 2 GiB on a
    # busy host. The kernel would report a lockup after 20 s, and with these does so after 120.
    "watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120",
)
# With the features for fast strings, Linux and libc would copy and clear a byte at a time.
_EMULATED_CPU = "max,la57=off,erms=off,fsrm=off,fzrm=off,fsrs=off,fsrc=off"


def _quoted(path: Path | str) -> str:
    return str(path).replace(",", ",,")


def _accelerator() -> list[str]:
    emulated = ["tcg", "-cpu", _EMULATED_CPU]
    # For the benchmarks alone: the guest's clocks advance by one for each instruction.
    if os.environ.get("_RDMA_VM_COUNT_INSTRUCTIONS"):
        return [*emulated, "-icount", "shift=0"]
    return ["kvm", "-cpu", "host"] if host.use_kvm() else emulated


def holds_cpus_back(kernel: Kernel, options: Options) -> bool:
    """Tells whether all CPUs but one stay offline until the guest has booted.

    A kernel with jump labels patches its busiest code as it boots. TCG can translate that code
    for one CPU just before another's store, and then keeps a breakpoint that is no longer there.
    """
    limited = re.search(r"\b(maxcpus|nosmp)\b", " ".join(options.append))
    return kernel.has("JUMP_LABEL") and not (host.use_kvm() or limited)


def machine(root: Path, kernel: Kernel, initramfs: str, options: Options) -> list[str]:
    """Returns the arguments for the board, its memory and what it boots."""
    accelerator, append = _accelerator(), [*_KERNEL_ARGUMENTS]
    if "kmemleak=on" in " ".join(options.append).split():
        # The slab's sheaves keep stale pointers, which hide leaks. Any slab debugging ends them.
        append.append("slab_debug=Z")
    elif kernel.has("DEBUG_KMEMLEAK"):
        # It doubles the time to boot, and cannot be switched on again once an argument said off.
        append.append("kmemleak=off")
    # TCG drops its translation of a page when the guest writes there, but not when the server of
    # shares or the emulator does. A page that is read into would then run its last owner's code.
    append += ["init_on_alloc=1"] if accelerator[0] == "tcg" else []
    # They are written for real CPUs, and only slow an emulated one.
    append += ["mitigations=off"] if accelerator[0] == "tcg" else []
    # TCG cannot say that its counter is the host's, so Linux would time each further CPU's.
    append += ["setcpuid=constant_tsc"] if accelerator[0] == "tcg" else []
    append += _DEBIAN_ARGUMENTS if kernel.name == debian_kernel.NAME else ()
    append += ["maxcpus=1"] if holds_cpus_back(kernel, options) else []
    append += _IOMMU_ARGUMENTS if options.iommu else ()
    append += ["nokaslr"] if options.gdb and kernel.has("RANDOMIZE_BASE") else []
    return [
        *("-nodefaults", "-no-user-config", "-display", "none"),
        *("-L", str(root / "usr/share/qemu"), "-L", str(root / "usr/share/seabios")),
        *("-machine", "q35,memory-backend=ram,sata=off,smbus=off,i8042=off"),
        *("-accel", *accelerator, "-smp", str(options.cpus_each), "-m", f"{options.memory}M"),
        *("-object", f"memory-backend-memfd,id=ram,size={options.memory}M,share=on"),
        # It must precede other devices. In caching mode the guest tells QEMU of each mapping.
        *(("-device", "intel-iommu,caching-mode=on,intremap=off") if options.iommu else ()),
        *("-kernel", str(kernel.image), "-initrd", initramfs),
        *("-append", " ".join(append + options.append)),
    ]


def monitor(fd: int) -> list[str]:
    """Returns the arguments that connect QMP to the socket `fd`. A reboot ends QEMU by default."""
    return ["-chardev", f"socket,id=qmp,fd={fd}", "-qmp", "chardev:qmp", "-no-reboot"]


def console(log: Path, input_fd: int) -> list[str]:
    """Returns the arguments for a serial console that takes QEMU's escapes from `input_fd`."""
    backend = f"file,id=console,mux=on,append=on,path={_quoted(log)}"
    backend += f",input-path=/proc/self/fd/{input_fd}"
    return ["-chardev", backend, "-serial", "chardev:console"]


def agent_port(fd: int) -> list[str]:
    """Returns the arguments that connect the guest's agent to the socket `fd`."""
    return [
        *("-chardev", f"socket,id=agent,fd={fd}"),
        *("-device", "virtio-serial-pci,max_ports=4"),
        *("-device", "virtserialport,chardev=agent,nr=1"),
    ]


def fault_port(socket: str) -> list[str]:
    """Returns the arguments that connect guest/rdma-fault to the emulator's control socket."""
    return [
        *("-chardev", f"socket,id=faults,path={_quoted(socket)}"),
        *("-device", "virtserialport,chardev=faults,nr=2"),
    ]


def shares(device_socket: str, agent_socket: str) -> list[str]:
    """Returns the arguments that attach rdma-vm-share, and connect it to the agent."""
    return [
        *("-chardev", f"socket,id=shares,path={_quoted(device_socket)}"),
        # The server lets half as many requests wait for a lock.
        *("-device", "vhost-user-fs-pci,chardev=shares,tag=shares,queue-size=1024"),
        *("-chardev", f"socket,id=locks,path={_quoted(agent_socket)}"),
        *("-device", "virtserialport,chardev=locks,nr=3"),
    ]


def export(tag: str, path: Path) -> list[str]:
    """Returns the arguments that offer a directory over 9p, for reading."""
    backend = f"local,id={tag},path={_quoted(path)},security_model=none,multidevs=remap"
    return [
        *("-fsdev", f"{backend},readonly=on"),
        *("-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"),
    ]


def disk(fd: int) -> list[str]:
    """Returns the arguments for a disk whose content need not survive the run."""
    # By default QEMU would pause the guest when the host's disk is full.
    policy = "cache=unsafe,discard=unmap,werror=report"
    return [
        *("-drive", f"if=none,id=disk,file=/proc/self/fd/{fd},format=raw,{policy}"),
        *("-device", "virtio-blk-pci,drive=disk"),
    ]


def debugger_port(socket: str) -> list[str]:
    """Returns the arguments that hold the CPUs until gdb, on `socket`, lets them go."""
    backend = f"socket,id=gdb,path={socket},server=on,wait=off"
    return ["-chardev", backend, "-gdb", "chardev:gdb", "-S"]


def netdev(socket: str | None) -> list[str]:
    """Returns the arguments for the NIC's link, which is the emulator's `socket`."""
    # An empty hub gives a carrier and leads nowhere.
    backend = f"stream,addr.type=unix,addr.path={_quoted(socket)}" if socket else "hubport,hubid=0"
    return ["-netdev", f"{backend},id=link"]


def nic(mac: str) -> list[str]:
    """Returns the arguments for the NIC, which PVRDMA expects as function 0 of its own slot."""
    address = f"addr={_RDMA_SLOT}.0,multifunction=on"
    return ["-device", f"vmxnet3,netdev=link,mac={mac},{address},romfile="]


def rdma_device(socket: str, *, posted_writes: bool) -> list[str]:
    """Returns the arguments that attach the emulator."""
    device = {
        "driver": "vfio-user-pci",
        "addr": f"{_RDMA_SLOT}.1",
        "socket": {"type": "unix", "path": socket},
        "x-no-posted-writes": not posted_writes,
    }
    return ["-device", json.dumps(device)]
