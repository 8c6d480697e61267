import pytest

from ptolab.cli import main


@pytest.fixture(autouse=True)
def _own_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PTOLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


@pytest.fixture
def ptolab(capsys, tmp_path, monkeypatch):
    """Runs the command in `tmp_path`. Gives its exit status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run
