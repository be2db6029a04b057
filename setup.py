"""Builds the compiled core. Metadata is in pyproject.toml."""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CORE = Path("hcnn/_core")
KERNELS = CORE / "kernels"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}

# Each instruction set is an extension of its own, so that only its code is built with its flags.
ISA_FLAGS = {
    "unix": {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx2", "-mfma"]},
    "msvc": {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]},
}
# The compiler must not fuse or reorder arithmetic: every tile of a kernel has to give the same bits.
COMMON_FLAGS = {
    "unix": ["-O3", "-g0", "-ffp-contract=off", "-fno-wrapv", "-fno-math-errno", "-Wno-unused-function"],
    "msvc": ["/O2", "/fp:precise"],
}
# A tile's size is a constant only once its function is inlined.
FORCED_INLINE = {"unix": "inline __attribute__((always_inline))", "msvc": "__forceinline"}
# A tile needs every vector register. GCC would give some to constants, and spill the tile's sums.
GCC_KERNEL_FLAGS = ["-fno-move-loop-invariants", "-fno-tree-loop-im"]
OPENMP_FLAGS = {"unix": (["-fopenmp"], ["-fopenmp"]), "msvc": (["/openmp"], [])}
EMPTY_PROBE = "int main(void) { return 0; }\n"
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


def foreign_isas() -> set[str]:
    """The instruction sets that the target processor cannot have."""
    target = sysconfig.get_platform().lower()
    if target.endswith(("x86_64", "amd64")):
        return {"neon"}
    if target.endswith(("aarch64", "arm64", "universal2")):
        return {"avx2", "avx512"}
    return {"avx2", "avx512", "neon"}


class BuildCore(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        self.translate_to_c()
        style = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        is_gcc = style == "unix" and self.can_build(EMPTY_PROBE, ["-Werror", *GCC_KERNEL_FLAGS], [])
        for extension in self.extensions:
            package, _, name = extension.name.rpartition(".")
            extension.extra_compile_args = COMMON_FLAGS[style] + ISA_FLAGS[style].get(name, [])
            if package.endswith("kernels"):
                extension.define_macros = [("CYTHON_INLINE", FORCED_INLINE[style])]
                extension.extra_compile_args += GCC_KERNEL_FLAGS if is_gcc else []
            if name == "threads" and self.use_openmp(*OPENMP_FLAGS[style]):
                extension.extra_compile_args += OPENMP_FLAGS[style][0]
                extension.extra_link_args += OPENMP_FLAGS[style][1]
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        """Counts the compiler and its flags among the inputs, of which setuptools sees only the files."""
        compiler = getattr(self.compiler, "compiler_so", None)
        settings = repr((compiler, extension.define_macros, extension.extra_compile_args))
        record = Path(self.build_temp, f"{extension.name}.settings")
        if not record.exists() or record.read_text(encoding="utf-8") != settings:
            Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(settings, encoding="utf-8")
        super().build_extension(extension)

    def translate_to_c(self) -> None:
        """Here and not around `setup`, so that an sdist or a look at the metadata needs no translation."""
        translated = cythonize(
            self.extensions, build_dir="build/cython", compiler_directives=DIRECTIVES, force=self.force
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]

    def use_openmp(self, compile_flags: list[str], link_flags: list[str]) -> bool:
        """HCNN_OPENMP=0 leaves OpenMP out, and 1 insists on it. Otherwise it is used where it works."""
        # On macOS a second copy of the runtime crashes beside PyTorch's, so there it is opt-in.
        choice = os.environ.get("HCNN_OPENMP", "0" if sys.platform == "darwin" else "")
        if choice:
            return choice != "0"
        if self.can_build(OPENMP_PROBE, compile_flags, link_flags):
            return True
        self.warn("this compiler has no OpenMP: hcnn will run on one thread")
        return False

    def can_build(self, source: str, compile_flags: list[str], link_flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(source)
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=compile_flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except (CompileError, LinkError):
                return False
        return True


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[CORE.as_posix(), KERNELS.as_posix()],
        depends=sorted(header.as_posix() for header in source.parent.glob("*.h")),
    )
    for source in sorted(CORE.rglob("*.pyx"))
    if source.stem not in foreign_isas()
]

setup(cmdclass={"build_ext": BuildCore}, ext_modules=extensions)
