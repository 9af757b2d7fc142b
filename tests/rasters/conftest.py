from types import SimpleNamespace

import pytest

from maxpool.cli import main
from maxpool.scenes.execute import tiling


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run the command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        words = [w for arg in args for w in (arg.split() if isinstance(arg, str) else [str(arg)])]
        with pytest.raises(SystemExit) as stop:
            main(words)
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        if status == 1:
            lines = [line for line in err.splitlines() if line and not line.startswith("Note: ")]
            assert len(lines) == 1 and lines[0].startswith("Error: "), err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def small_tiles(monkeypatch):
    """Cut even a small file into many tiles."""
    monkeypatch.setattr(tiling, "_TILE_BYTES", 600)
    monkeypatch.setattr("maxpool.files.source._SHORTEST_READ_BYTES", 16)
