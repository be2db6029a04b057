"""What the benchmark runs on, and the most arithmetic that one of its cores can do."""

import ctypes
import os
import platform
import subprocess
import tempfile
from pathlib import Path

import hcnn
from bench.report import Row
from bench.workloads import Call, Workload

HERE = Path(__file__).parent
FLAGS = {"avx512": ["-mavx512f"], "avx2": ["-mavx2", "-mfma"]}
FMA_STEPS = 1_000_000


def describe() -> Row:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    processor = facts.get("model name", platform.processor())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    info = hcnn.runtime_info()
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "kernels": info.isa,
        "Python": platform.python_version(),
    }


def fma_probe() -> tuple[Call, float]:
    """A call that does nothing but FMAs on the kernels' vectors, and its flops. Needs a C compiler."""
    isa = hcnn.runtime_info().isa
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "probe.so")
        options = [*FLAGS.get(isa, []), f'-DISA_HEADER="{isa}.h"', f"-I{HERE.parent / 'hcnn/_core/kernels'}"]
        compiler = os.environ.get("CC", "cc")
        subprocess.run(
            [compiler, "-O2", "-shared", "-fPIC", *options, HERE / "fma_limit.c", "-o", output], check=True
        )
        run_fmas = ctypes.CDLL(str(output)).run_fmas
    run_fmas.restype = ctypes.c_double
    arguments = ctypes.c_long(FMA_STEPS), ctypes.c_float(1e-3), ctypes.pointer(ctypes.c_float())
    return lambda: run_fmas(*arguments), run_fmas(*arguments)


def fma_calls(workload: Workload) -> dict[str, Call]:
    return {"fma": fma_probe()[0]}
