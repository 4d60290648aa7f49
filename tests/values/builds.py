"""Builds a sample of samples/values in each way, and makes it leave a core."""
import itertools
import resource
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "samples" / "values"
SOURCES = {"c": ["grid.c", "kinds.c"], "c++": ["mesh.cpp", "kinds.cpp"],
           "fortran": ["physics.f90", "kinds.f90"]}
COMPILERS = {"c": ["gcc", "clang"], "c++": ["g++", "clang++"], "fortran": ["gfortran"]}
FORMATS = {"dwarf4": ["-gdwarf-4"], "dwarf5": ["-gdwarf-5"],
           "split": ["-gdwarf-5", "-gsplit-dwarf"], "debuglink": ["-gdwarf-5"]}
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
       "-iex", "set auto-load python-scripts off"]


@dataclass(frozen=True)
class Build:
    language: str
    compiler: str
    optimization: str
    format: str

    def __str__(self):
        return f"{self.compiler}{self.optimization}-{self.format}"


def all_builds(language):
    return [Build(language, *each)
            for each in itertools.product(COMPILERS[language], ["-O0", "-O2"], FORMATS)]


def call(folder, *command):
    subprocess.run(command, cwd=folder, check=True, timeout=120)


def compile_program(build, folder):
    sources = SOURCES[build.language]
    standard = ["-std=c++20"] if build.language == "c++" else []
    for source in sources:
        call(folder, build.compiler, *standard, build.optimization, "-g", *FORMATS[build.format],
             "-c", SAMPLES / source)
    call(folder, build.compiler, "-o", "kinds", *(Path(each).stem + ".o" for each in sources))


def copy_with_debuglink(program, folder):
    call(folder, "objcopy", "--only-keep-debug", program, "kinds.debug")
    call(folder, "objcopy", "--strip-debug", "--add-gnu-debuglink=kinds.debug", program, "kinds")


def has_kernel_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    return (pattern.startswith("core") and "/" not in pattern
            and resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY)


def crash(folder):
    """Returns the core."""
    command = (["sh", "-c", "ulimit -c unlimited; exec ./kinds"] if has_kernel_cores()
               else [*GDB, "-ex", "run", "-ex", "gcore core", "./kinds"])
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    core = next(folder.glob("core*"), None)
    if not core:
        raise RuntimeError(f"{folder.name} left no core: {ended.stderr}")
    return core


def machine_code(folder):
    call(folder, "objcopy", "--output-target=binary", "--only-section=.text", "kinds", "kinds.text")
    return (folder / "kinds.text").read_bytes()


def empty_folder(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
