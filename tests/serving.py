"""A real server on loopback."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def served(folder, *options):
    """Yield the address that `vocable serve` prints, and check that Ctrl-C ends it cleanly."""
    command = [sys.executable, "-m", "vocable", "serve", "--index", folder, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"http://\S+", line)
            assert address, line
            yield address[0]
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1].strip() == ""
        finally:
            process.kill()
