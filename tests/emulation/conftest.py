import platform
import sys

import pytest


@pytest.fixture(scope="session")
def build_folder(tmp_path_factory):
    if sys.platform != "linux" or platform.machine() != "x86_64":
        pytest.skip("the emulator's fibers need x86-64 Linux")
    return tmp_path_factory.mktemp("emulation")
