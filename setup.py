"""Builds the kernels: each module is translated to C once, then compiled once per back end."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build.Dependencies import create_dependency_tree
from Cython.Compiler.Main import CompilationOptions, Context, default_options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Each .pyx file under cython_ext/ is a module. These have vector code, and are built into
# edge_runtime._kernels.<back end> once for each. The others are built once, into edge_runtime._kernels.portable.
VECTOR_MODULES = {"detect", "graph", "parts"}
# Back ends that only add dot products, which only the int8 engine, `graph`, has a use for.
DOT_PRODUCTS = {"avx512", "dotprod"}

SOURCES = Path("cython_ext")
GENERATED = Path("build", "generated")
DIRECTIVES = (
    "language_level=3,boundscheck=False,wraparound=False,initializedcheck=False,cdivision=True,auto_pickle=False"
)

# The target, not the host: cross builds differ.
PLATFORM = sysconfig.get_platform()
WINDOWS = PLATFORM.startswith("win")
# Fused multiply-adds would make ARM round differently from x86.
COMMON_FLAGS = ["/O2", "/fp:precise"] if WINDOWS else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
if PLATFORM.startswith("linux"):  # GCC then needs a third of the memory, which a Pi Zero 2 has
    COMMON_FLAGS += ["--param=ggc-min-expand=20", "--param=ggc-min-heapsize=32768"]
# The engine's matrix tile needs most of ARM's registers. GCC spills it if it schedules early, or unrolls only a part.
ENGINE_FLAGS = {
    "neon": ["-fno-schedule-insns"],
    "dotprod": [
        "--param=max-completely-peeled-insns=2000",
        "--param=max-inline-insns-single=2000",
        "--param=large-function-growth=1000",
        "--param=large-stack-frame-growth=5000",
    ],
}


def back_ends() -> dict[str, list[str]]:
    """Return the compiler flags of each back end that the target may be able to run."""
    if PLATFORM.endswith("universal2"):  # given an -arch, setuptools builds for that CPU alone
        return {"portable": [], "avx2": ["-arch", "x86_64", "-mavx2"], "neon": ["-arch", "arm64"]}
    if PLATFORM.endswith(("x86_64", "amd64")):
        if WINDOWS:
            return {"portable": [], "avx2": ["/arch:AVX2"]}
        return {"portable": [], "avx2": ["-mavx2"], "avx512": ["-mavx512bw", "-mavx512vl", "-mavx512vnni"]}
    if PLATFORM.endswith(("aarch64", "arm64")) and sys.maxsize > 2**32:
        return {"portable": [], "neon": []} | ({} if WINDOWS else {"dotprod": ["-march=armv8.2-a+dotprod"]})
    if PLATFORM.endswith(("armv7l", "armv8l", "aarch64")):  # the last is 32-bit Pi OS on a 64-bit kernel
        return {"portable": [], "neon": ["-march=armv7-a", "-mfpu=neon-vfpv4"]}
    return {"portable": []}


def translate(path: Path) -> Path:
    """Return a module's C file, made anew if it is out of date. Cython's own process gives its memory back."""
    target = GENERATED / path.with_suffix(".c")
    context = Context.from_options(CompilationOptions(default_options, include_path=[str(SOURCES)]))
    sources = [Path(name) for name in create_dependency_tree(context).all_dependencies(str(path))]
    if not target.exists() or any(source.stat().st_mtime > target.stat().st_mtime for source in sources):
        target.parent.mkdir(parents=True, exist_ok=True)
        # Cython enters a module in sys.modules under this name too, where a bare "detect" would hide a user's file.
        options = ["--module-name", f"edge_runtime._kernels.{path.stem}", "-I", SOURCES, "-X", DIRECTIVES]
        if subprocess.call([sys.executable, "-m", "cython", *options, "-o", target, path]):
            target.unlink(missing_ok=True)
            sys.exit(f"Cython cannot translate {path}")
    return target


def extensions(path: Path, targets: dict[str, list[str]]) -> list[Extension]:
    """Translate one module and describe its build for each target."""
    module, translated = path.stem, translate(path)
    built = []
    for back_end, flags in targets.items():
        if back_end in DOT_PRODUCTS and module != "graph":
            continue
        tuning = ENGINE_FLAGS.get(back_end, []) if module == "graph" and PLATFORM.startswith("linux") else []
        # A source file of its own gives each build an object file of its own.
        stub = GENERATED / f"{module}_{back_end}.c"
        text = f'#define BACK_END_{back_end.upper()}\n#include "{path.with_suffix(".c").as_posix()}"\n'
        if not stub.exists() or stub.read_text() != text:
            stub.write_text(text)
        built.append(
            Extension(
                f"edge_runtime._kernels.{back_end}.{module}",
                [str(stub)],
                depends=[str(translated), str(SOURCES / "simd.h")],
                include_dirs=[str(SOURCES)],
                extra_compile_args=COMMON_FLAGS + flags + tuning,
                extra_link_args=flags[:2] if "-arch" in flags else [],
            )
        )
    return built


class ParallelBuild(build_ext):
    """Compiles on every core, and makes the back ends' folders for a build in place."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, int(os.environ.get("EDGE_BUILD_JOBS", "4")))

    def copy_extensions_to_source(self) -> None:
        for back_end in back_ends():
            Path("edge_runtime", "_kernels", back_end).mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


only = os.environ.get("EDGE_BUILD_ONLY")
setup(
    ext_modules=[
        extension
        for path in sorted(SOURCES.rglob("*.pyx"))
        if not only or path.stem in only.split(",")
        for extension in extensions(path, back_ends() if path.stem in VECTOR_MODULES else {"portable": []})
    ],
    cmdclass={"build_ext": ParallelBuild},
)
