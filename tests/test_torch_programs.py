"""Whole programs that use PyTorch: the examples, forked workers and the benchmark's baseline."""

import dataclasses
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from nets import assert_close, make_net, run_python

from hcnn import HCNN

torch = pytest.importorskip("torch")

ROOT = Path(__file__).parents[1]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and a loopback named lo")


@linux_only
@pytest.mark.parametrize("imports", ["hcnn, torch", "torch, hcnn"])
def test_import_orders_and_forked_workers(imports):
    code = f"""
        import {imports}
        from hcnn.torch import to_torch

        torch.set_num_threads(2)
        net = hcnn.HCNN.from_layers([hcnn.LayerSpec.conv(8)] * 2, dim=10, num_threads=2)
        model, x = to_torch(net), torch.randn(64, 1024)
        expected = torch.from_numpy(net.predict(x.numpy()))

        def in_worker(rows):
            rows = torch.stack(rows)
            return torch.from_numpy(net.predict(rows.numpy())), model(rows).detach()

        for epoch in range(2):
            model(x).sum().backward()
            loader = torch.utils.data.DataLoader(
                x, 32, num_workers=2, collate_fn=in_worker, multiprocessing_context="fork", timeout=60
            )
            for outputs in zip(*loader):
                torch.testing.assert_close(torch.cat(outputs), expected, rtol=0, atol=1e-4)
                print("same")
    """
    assert run_python(code, OMP_NUM_THREADS="2").stdout.split() == ["same"] * 4


# Gloo threads left running crash only the odd exit, so look for the threads themselves.
RUN_AND_AWAIT_GLOO = """
    import contextlib, pathlib, runpy, sys, time

    variables = runpy.run_path(sys.argv.pop(1))  # Kept alive, as a script's are.
    for attempt in range(100):  # A joined thread stays listed for a moment.
        with contextlib.suppress(OSError):
            if not any("gloo" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm")):
                sys.exit()
        time.sleep(0.1)
    sys.exit("gloo's threads outlived the script")
"""


def run_distributed_example(path, processes):
    """Sets what torchrun would. The test holds the rendezvous, so that it listens on loopback alone."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach(), use_libuv=False
    )

    def run(rank):
        return run_python(
            RUN_AND_AWAIT_GLOO,
            *(ROOT / "docs/examples/distributed.py", path, "--epochs", 4),
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(store.port),
            TORCHELASTIC_USE_AGENT_STORE="True",
            GLOO_SOCKET_IFNAME="lo",
            RANK=str(rank),
            WORLD_SIZE=str(processes),
            OMP_NUM_THREADS="1",
        ).stdout

    with ThreadPoolExecutor(processes) as threads:
        return "".join(threads.map(run, range(processes)))


@linux_only
def test_two_processes_end_where_one_does(tmp_path):
    for processes in 1, 2:
        printed = run_distributed_example(tmp_path / str(processes), processes)
        assert float(re.fullmatch(r"training accuracy: (.*)%\n", printed)[1]) > 90
    one, two = (HCNN.load(tmp_path / name).get_weights() for name in "12")
    np.testing.assert_allclose(two, one, rtol=0, atol=1e-4)


def test_the_docs_page_runs(tmp_path):
    for module in "onnx", "onnxruntime", "joblib":
        pytest.importorskip(module)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/beyond.md").read_text(), re.DOTALL)
    code = "\n".join(["import os, sys; os.chdir(sys.argv[1])", *blocks, "print(y.shape, best.dim)"])
    assert run_python(code, tmp_path, OMP_NUM_THREADS="1").stdout == "(5, 10) 6\n"


def test_the_baseline_computes_what_hcnn_does(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from bench import torch_baseline
    from bench.workloads import WORKLOADS

    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(torch_baseline, "PIECE_VALUES", 1 << 13)
    for full_size in WORKLOADS.values():
        workload = dataclasses.replace(full_size, dim=min(full_size.dim, 9), batch=3)
        task = "regression" if workload.regression else "classification"
        net = make_net(workload.layers, dim=workload.dim, num_outputs=workload.outputs, task=task)
        baseline, (x, y) = torch_baseline.Baseline(workload), workload.data()
        weights = {name: torch.tensor(array) for name, array in net.named_weights().items()}
        matrix = weights.pop("readout.matrix").view(workload.outputs, -1, 1 << net.current_dim)
        values = [matrix.transpose(1, 2), weights.pop("readout.bias"), *weights.values()]
        names = [name for name in baseline.state_dict() if not name.endswith("tracked")]
        baseline.load_state_dict(dict(zip(names, values, strict=True)), strict=False)

        calls = torch_baseline.module_calls(baseline, workload)
        assert_close(calls["forward_batch"](), net.predict(x), 2e-5)
        loss, gradients = net.loss_and_gradients(x, y)
        assert calls["train_batch"]() == pytest.approx(loss, rel=1e-4)
        first = baseline.body[0].kernel.grad.flatten()
        assert_close(first, gradients[: len(first)], 1e-4)
        assert calls["train_batch"]() < loss
