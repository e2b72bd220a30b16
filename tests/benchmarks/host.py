# SPDX-License-Identifier: GPL-2.0
"""What is measured or looked up on the host."""

import ctypes
import mmap
import os
import platform
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.provision import host, kernels, modules

from .sides import Figures, Running

_MEBIBYTE = 1 << 20
_SECONDS = 1

# What must agree between the drivers: the pattern in gcc's command line, and that in rustc's.
_SETTINGS = {
    "optimisation level": (r" -O(\w)", r" -Copt-level=(\w)"),
    "processor": (r" -march=(\S+)", r" -Ctarget-cpu=(\S+)"),
    "frame pointers": (r" -fno-omit-(frame-pointer)", r" -Cforce-(frame-pointer)s=y"),
    "sanitizer": (r" -fsanitize=(\S+)", r" -Zsanitizer=(\S+)"),
}


def memcpy() -> Figures:
    """Copies one mebibyte of shared memory to another, again and again, as perftest has us do."""
    with mmap.mmap(-1, _MEBIBYTE) as source, mmap.mmap(-1, _MEBIBYTE) as target:
        source.write(os.urandom(_MEBIBYTE))
        to, origin = (ctypes.addressof(ctypes.c_char.from_buffer(m)) for m in (target, source))
        copies, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < _SECONDS:
            ctypes.memmove(to, origin, _MEBIBYTE)
            copies += 1
        if source[:] != target[:]:
            raise SetupError("memcpy did not copy")
    return {"bandwidth": copies * _MEBIBYTE / seconds}


def unix_socket() -> Figures:
    """Streams 64 KiB at a time from one thread to another."""
    sender, receiver = socket.socketpair()
    message, arrived = os.urandom(64 << 10), bytearray(64 << 10)

    def receive() -> None:
        while receiver.recv_into(arrived, 0, socket.MSG_WAITALL):
            pass

    with receiver, ThreadPoolExecutor() as threads:
        received = threads.submit(receive)
        with sender:
            sent, start = 0, time.perf_counter()
            while time.perf_counter() - start < _SECONDS:
                sender.sendall(message)
                sent += len(message)
        received.result()
        seconds = time.perf_counter() - start
    if arrived != message:
        raise SetupError("the socket damaged a message")
    return {"bandwidth": sent / seconds}


def idle_cost(guest: Running) -> Figures:
    """Returns the emulator's share of a core, and its resident bytes other than the guest's."""
    pid, clock = guest.emulator(), ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    start, used = time.perf_counter(), time.clock_gettime(clock.value)
    time.sleep(_SECONDS)
    share = (time.clock_gettime(clock.value) - used) / (time.perf_counter() - start)
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = re.findall(r"(?m)^(?:RssAnon|RssFile|VmPTE):\s*(\d+) kB", status)
    return {"cpu": share, "memory": sum(map(int, kibibytes)) << 10}


def _setting(pattern: str, command_line: str) -> str:
    """The last word counts, as it does for the compilers."""
    return str(["none", *re.findall(pattern, command_line)][-1])


def compiler_settings() -> dict[str, str]:
    """Returns the settings that Kbuild gave both drivers' compilers. Fails if they differ."""
    linux = kernels.ensure("release")
    drivers = "drivers/infiniband/hw"
    c = (linux.build / drivers / "vmw_pvrdma/.pvrdma_qp.o.cmd").read_text()
    settings = {name: _setting(pattern, c) for name, (pattern, _) in _SETTINGS.items()}
    modules.ensure(linux)
    ours = modules.directory(linux)
    for record in (ours / "rust/rdma/.rdma.o.cmd", *ours.glob(f"{drivers}/*/.*_rust.o.cmd")):
        for name, (_, pattern) in _SETTINGS.items():
            if (found := _setting(pattern, record.read_text())) != settings[name]:
                raise SetupError(f"the {name} is {settings[name]} for C, and {found} in {record}")
    return settings


def description() -> dict[str, str]:
    """Returns what the figures depend on."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "accelerator": "kvm" if host.use_kvm() else "tcg",
        "guest kernel": kernels.ensure("release").release,
    }
