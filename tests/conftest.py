import pytest
from hypothesis import settings

from hcnn._core import cpu, strategy, threads

settings.register_profile("hcnn", derandomize=True, deadline=None, database=None)
settings.load_profile("hcnn")


@pytest.fixture(params=cpu.available_isas())
def isa(request):
    """Networks built during the test use each instruction set of this machine in turn."""
    before = cpu.selected_isa()
    cpu.select_isa(request.param)
    yield request.param
    cpu.select_isa(before)


@pytest.fixture(params=strategy.STRATEGIES)
def conv_strategy(request, monkeypatch):
    monkeypatch.setattr(strategy, "forced", request.param)
    return request.param


@pytest.fixture
def eager_threads():
    """Even the smallest job is shared between threads."""
    before = threads.set_grain(1)
    yield
    threads.set_grain(before)
