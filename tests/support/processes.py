"""Child processes that end with the tests, however those end."""

import subprocess


class Tethered(subprocess.Popen):
    """Killed once this process is gone, even by a signal; with `start_new_session`, its whole group is."""

    def __init__(self, command, **options):
        super().__init__(command, **options)
        target = -self.pid if options.get("start_new_session") else self.pid
        # Nothing is written to the pipe, so `read` returns when its other end dies.
        self._watcher = subprocess.Popen(
            ["sh", "-c", f"read _; kill -s KILL -- {target}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def poll(self):
        return self._let_go(super().poll())

    def wait(self, timeout=None):
        return self._let_go(super().wait(timeout))

    def _let_go(self, code):
        if code is not None:  # once it is reaped, its id may be another's
            self._watcher.kill()
            self._watcher.wait()
            self._watcher.stdin.close()
        return code
