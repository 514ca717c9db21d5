"""Process 1 of every sandbox: `init.py SECONDS PROCESSES [COMMAND...]`.

The sandbox ends when this does: when the command exits, stdin closes, or the time is up. The command cannot
prevent that, since process 1 takes no SIGKILL or SIGSTOP from inside, and is shut to /proc/1/mem below.
PROCESSES is 0 where a cgroup limits them.

In a pod, process 1 has no command. A second copy runs the command under `exec`, and tells the first when to end.
"""

import ctypes
import os
import resource
import select
import signal
import sys
import time

PR_SET_DUMPABLE = 4
TIME_IS_UP = 124


def main(seconds: int, processes: int, command: list[str]) -> int:
    deadline = time.monotonic() + seconds
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would put the trace on the host's disk
    if processes:
        resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD if command else signal.SIGTERM, lambda *_: None)
    os.write(2, b"\n")  # tells the gateway that the sandbox is set up
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGPIPE]) if command else None

    events = select.poll()
    if command:
        events.register(0, select.POLLRDHUP)  # sees the far end close, and reads nothing
    events.register(woken, select.POLLIN)
    while (left := deadline - time.monotonic()) > 0:
        for descriptor, _ in events.poll(min(left, 3600) * 1000):
            if descriptor == 0:
                return 0
            if not child:
                time.sleep(0.2)  # lets the second copy's exit code get out
                return 0
            os.read(woken, 4096)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
    os.set_blocking(2, False)  # a full pipe must not keep the sandbox alive
    os.write(2, b"\nThe sandbox reached its lifetime_s.\n")
    return TIME_IS_UP


if __name__ == "__main__":
    status = main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    if os.getpid() != 1 and __file__ == "/app/inside/init.py":  # so never on a host
        os.kill(1, signal.SIGTERM)
    os._exit(status)
