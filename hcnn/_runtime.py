"""Sets the core up for this process when hcnn is imported, and reports what it chose."""

import os
from dataclasses import dataclass

import threadpoolctl

from hcnn import _machine, _settings
from hcnn._core import cpu, strategy, threads
from hcnn._version import __version__


@dataclass(frozen=True)
class RuntimeInfo:
    """What `runtime_info` returns. `str` gives a readable report."""

    version: str
    isa: str
    available_isas: tuple[str, ...]
    openmp: str | None
    threads: int
    overrides: dict[str, str]

    def __str__(self) -> str:
        overrides = " ".join(f"{name}={value}" for name, value in self.overrides.items())
        return (
            f"hcnn {self.version}\n"
            f"instruction set: {self.isa} (available: {', '.join(self.available_isas)})\n"
            f"OpenMP: {self.openmp or 'none, so this build runs on one thread'}\n"
            f"threads: {self.threads}\n"
            f"overrides: {overrides or 'none'}"
        )


def runtime_info() -> RuntimeInfo:
    """The instruction set in use, the OpenMP runtime, the automatic thread count and any overrides.

    `openmp` is None in a build without OpenMP.
    """
    return RuntimeInfo(
        version=__version__,
        isa=cpu.selected_isa(),
        available_isas=cpu.available_isas(),
        openmp=_openmp_runtime(),
        threads=threads.team_size(0),
        overrides=dict(_OVERRIDES),
    )


def _openmp_runtime() -> str | None:
    if not threads.OPENMP_VERSION:
        return None
    libraries = threadpoolctl.ThreadpoolController().select(user_api="openmp").info()
    names = sorted({library["prefix"] for library in libraries})
    return f"{', '.join(names) or 'linked statically'} (standard {threads.OPENMP_VERSION})"


def _apply_overrides() -> None:
    isas = cpu.available_isas()
    cpu.select_isa(_settings.one_of("HCNN_ISA on this machine", _OVERRIDES.get("HCNN_ISA", isas[0]), isas))
    if "HCNN_CONV" in _OVERRIDES:
        strategy.forced = _settings.one_of("HCNN_CONV", _OVERRIDES["HCNN_CONV"], tuple(strategy.STRATEGIES))


def _limit_threads() -> None:
    if (quota := _machine.cpu_quota()) is not None:
        threads.set_cpu_quota(quota)
    # GNU OpenMP hangs in a forked child whose parent used it, even if only another library did.
    # Stopping our workers before a fork keeps them from hanging such a library in the child.
    if _machine.is_forked():
        threads.forbid_threads()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=threads.stop_workers, after_in_child=threads.forbid_threads)


_OVERRIDES = {
    name: os.environ[name] for name in ("HCNN_ISA", "HCNN_CONV", "OMP_NUM_THREADS") if os.getenv(name)
}
_apply_overrides()
_limit_threads()
