"""The CPU time and memory of all the processes below a supervisor, as Linux's /proc gives them.

The supervisor adopts orphans, so no process leaves the tree. Any process may end while it is being read.
"""

import ctypes
import os
import time
from contextlib import suppress

import psutil
from msgspec import Struct

_TRIES = 3
_NEWBORN_CPU_NS = 2 * 10**6
_C_LIBRARY = ctypes.CDLL(None) if psutil.LINUX else None


class Memory(Struct, frozen=True):
    """In bytes."""

    resident: int  # A page that several of the processes share counts once.
    largest_peak: int  # The most that any one process has held since `reset_peaks`.
    largest_fall: int  # The furthest that any one process now is below its own peak.


def descendants(root: int) -> list[int]:
    """Returns their ids, with each parent before its children. There are none on a system without /proc."""
    found = [root]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                found += map(int, _read(parent, f"task/{thread}/children").split())
    return list(dict.fromkeys(found[1:]))


def listens_on(root: int, port: int) -> bool:
    for pid in descendants(root):
        with suppress(psutil.Error):
            sockets = psutil.Process(pid).net_connections("tcp")
            if any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in sockets):
                return True
    return False


def cpu_ns(root: int) -> int:
    """Returns the user and system time so far, of the living and the dead.

    A process's time moves to its parent when it is reaped. If that happens between the two readings, both are redone.
    """
    for _ in range(_TRIES):
        pids, times_ns = descendants(root), []
        for pid in (root, *pids):
            with suppress(OSError, psutil.Error):
                times = psutil.Process(pid).cpu_times()
                reaped_ns = round((times.children_user + times.children_system) * 1e9)
                times_ns.append(reaped_ns + (0 if pid == root else _own_cpu_ns(pid)))
        if len(times_ns) > len(pids):
            break
    return sum(times_ns)


def memory(root: int, counts_shares: bool = True) -> Memory:
    """Without `counts_shares`, no page table is walked, and `resident` is only that of the largest process."""
    sizes = {pid: own for pid in descendants(root) if _has_its_own_memory(pid) and (own := _sizes(pid, "status"))}
    running = [own for own in sizes.values() if "VmHWM" in own]
    resident = max((own["VmRSS"] for own in running), default=0)
    if counts_shares and len(running) > 1:
        resident = max(resident, _resident_together(sizes))
    return Memory(
        resident=resident,
        largest_peak=max((own["VmHWM"] for own in running), default=0),
        largest_fall=max((own["VmHWM"] - own["VmRSS"] for own in running), default=0),
    )


def reset_peaks(root: int) -> None:
    for pid in descendants(root):
        with suppress(OSError), open(f"/proc/{pid}/clear_refs", "wb", buffering=0) as file:
            file.write(b"5")


def _resident_together(sizes: dict[int, dict[str, int]]) -> int:
    """Returns the sum of the proportional set sizes (PSS), which split each page among the processes that map it.

    Programs outside the tree take their part of a library or a mapped model, though a replica needs all of it. So
    files count for at least what one process has of them.
    """
    shares = {pid: _sizes(pid, "smaps_rollup") for pid in sizes}
    total = of_files = 0
    for pid, own in shares.items():
        # One that has ended meanwhile has left its part to the others, whose readings may hold it already.
        if _sizes(pid, "status").get("VmRSS", 0) > own.get("Rss", 0) / 2:
            total += own.get("Pss", 0)
            of_files += own.get("Pss_File", own.get("Pss", 0))
    return total + max(0, max(own.get("RssFile", 0) for own in sizes.values()) - of_files)


def _has_its_own_memory(pid: int) -> bool:
    """Between vfork and exec, a child shows its parent's memory as its own. It has hardly run, and is not asleep."""
    with suppress(OSError, psutil.Error):
        return _own_cpu_ns(pid) > _NEWBORN_CPU_NS or psutil.Process(pid).status() == psutil.STATUS_SLEEPING
    return False


def _own_cpu_ns(pid: int) -> int:
    """Of all its threads. /proc has this only in ticks of 10 ms, which may be more than a quick judge's whole turn."""
    clock = ctypes.c_int()
    if _C_LIBRARY is None or _C_LIBRARY.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime_ns(clock.value)


def _sizes(pid: int, name: str) -> dict[str, int]:
    """Returns the file's lines of the form `VmRSS: 12 kB`, in bytes."""
    lines = (line.split() for line in _read(pid, name).splitlines() if line.endswith(b" kB"))
    return {words[0][:-1].decode(): int(words[1]) * 1024 for words in lines if words[0] != b"Name:"}


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()
    return b""
