"""Kill a sandbox process and its descendants when that process or the study's process exits for any reason.

The watchdog is a separate process: compiled code that hangs may hold the GIL, which would block a thread.
"""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_POLL_INTERVAL_SECONDS = 0.1
_EXTENDED_LIMIT_INFORMATION, _KILL_ON_JOB_CLOSE = 9, 0x2000
# The size of JOBOBJECT_EXTENDED_LIMIT_INFORMATION in 32-bit fields, and the index of LimitFlags among them.
_FIELD_COUNT, _LIMIT_FLAGS_INDEX = 36, 4


def start_watchdog(study_pid: int) -> None:
    """Leave the process group of `study_pid`, so that Ctrl-C reaches only the study, and start the watchdog."""
    if sys.platform == "win32":  # Windows cannot kill a group, but closing a job's last handle kills its processes.
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.CreateJobObjectW.restype = kernel32.GetCurrentProcess.restype = ctypes.c_void_p
        job, limits = ctypes.c_void_p(kernel32.CreateJobObjectW(None, None)), (ctypes.c_uint32 * _FIELD_COUNT)()
        limits[_LIMIT_FLAGS_INDEX] = _KILL_ON_JOB_CLOSE
        kernel32.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, limits, ctypes.sizeof(limits))
        kernel32.AssignProcessToJobObject(job, ctypes.c_void_p(kernel32.GetCurrentProcess()))
        kernel32.SetConsoleCtrlHandler(None, True)
    else:
        os.setsid()
    command = [sys.executable, "-m", __name__, str(study_pid), str(os.getpid())]
    subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _run_watchdog(study_pid: int, sandbox_pid: int) -> None:
    """Wait until either process exits, then kill the process group of `sandbox_pid` (on Windows, the process)."""
    with suppress(psutil.NoSuchProcess):
        processes = psutil.Process(study_pid), psutil.Process(sandbox_pid)
        while all(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes):
            time.sleep(_POLL_INTERVAL_SECONDS)
    getattr(os, "killpg", os.kill)(sandbox_pid, 9)


if __name__ == "__main__":
    _run_watchdog(*map(int, sys.argv[1:]))
