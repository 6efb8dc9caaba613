"""glibc hands each large block back to the kernel, which zeroes it anew for the next training step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Let this process use its freed blocks again, in any thread. That saves a fifth of a step on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1), (_M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
