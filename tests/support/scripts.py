"""Running a script in a fresh interpreter, for what concerns a whole process."""

import os
import subprocess
import sys
import textwrap

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_script(*parts, folder=None, **environment):
    """The words that it prints. It must succeed."""
    result = subprocess.run(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | environment,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()
