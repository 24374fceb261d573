import subprocess
import sys
import textwrap


def run_python(code, **options):
    """Run code in a fresh interpreter, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    finished = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout
