"""The Spack package. It builds the checkout that it lies in."""
from pathlib import Path
from typing import List

from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import conflicts, depends_on, requires, variant, version


class Mpiwhy(CMakePackage):
    """Says why an MPI job crashed or hung, in LLDB, in GDB and from the shell."""

    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    variant("lldb", default=False, description="Build the LLDB plugin")

    # It needs no MPI: one build reads the jobs of all of a site's MPIs.
    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("cli11@2:", type="build")
    depends_on("nlohmann-json@3:", type="build")
    depends_on("llvm@18: +lldb", type="build", when="+lldb")
    depends_on("bzip2")
    depends_on("capstone@4:5")
    depends_on("elfutils@0.188:")
    depends_on("fmt@9: +pic")
    depends_on("iconv")
    depends_on("libarchive")
    depends_on("libiberty +pic")
    depends_on("libseccomp")
    depends_on("lz4")
    depends_on("re2")
    depends_on("simdjson@3:")
    depends_on("xz")
    depends_on("zlib-api")
    depends_on("zstd")
    depends_on("zydis@4")

    requires("platform=linux target=x86_64:", "platform=linux target=aarch64:")
    conflicts("%gcc@:11", msg="It needs C++20, as in GCC 12")

    def cmake_args(self) -> List[str]:
        return [
            self.define("MPIWHY_SAMPLES", False),
            self.define("MPIWHY_TESTS", False),
            self.define("MPIWHY_PREFER_STATIC", False),
            self.define_from_variant("MPIWHY_LLDB_PLUGIN", "lldb"),
        ]
