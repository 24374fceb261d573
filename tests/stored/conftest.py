import pytest

from stored import cases


@pytest.fixture(autouse=True)
def beside_the_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases.write_inputs()
