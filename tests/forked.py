"""The `endcap` command in a process that is forked with its libraries already imported.

Importing them takes longer than most tests do, and the tests start hundreds of servers.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile

# Not the service's own modules: prometheus-client reads its folder from the environment as it is imported.
PRELOADED = [__name__, "endcap.live.recommender", "endcap.stores", "endcap_cli.main", "fastapi", "jwt", "uvicorn"]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED)


def _run(command, env, cwd, stderr_path):
    from endcap_cli.main import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.argv = command
    main()


class ForkedCommand:
    """As much of `subprocess.Popen` as the tests use. The process always starts a session of its own."""

    def __init__(self, command, *, env, cwd, stderr, start_new_session):
        # Without a file of its own, it writes where this process does, so that pytest shows it with a failure.
        stderr_path = stderr.name if stderr else f"/proc/{os.getpid()}/fd/2"
        self._command = command
        self._process = _context.Process(target=_run, args=(command, env, cwd, stderr_path))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
