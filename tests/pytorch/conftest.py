from importlib.util import find_spec

import pytest

if find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    import torch

    @pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
    def device(request, monkeypatch):
        if request.param == "cuda":  # by default those tensors are left to PyTorch
            monkeypatch.setenv("MAXPOOL_BACKEND", "native")
        return request.param

    @pytest.fixture(params=["native", "numpy"])
    def backend(request, monkeypatch):
        monkeypatch.setenv("MAXPOOL_BACKEND", request.param)
