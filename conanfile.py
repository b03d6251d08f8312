"""The Conan 2 recipe of spool::spool. The package has its own pinned Abseil and zlib."""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout


class Spool(ConanFile):  # type: ignore[misc]
    name = "spool"
    description = "Automatic differentiation for C++ programs"
    package_type = "static-library"
    settings = ("os", "arch", "compiler", "build_type")
    exports_sources = ("*", "!build/*", "!build-*/*", "!.git/*", "!bench/*", "!docs/*", "!examples/*", "!tests/*")
    # A program can have only one Abseil, so Conan refuses to join this package with that one.
    provides = "abseil"

    def set_version(self) -> None:
        project = (Path(self.recipe_folder) / "CMakeLists.txt").read_text(encoding="utf-8")
        self.version = re.findall(r"project\(spool VERSION ([0-9.]+)", project)[0]

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables["SPOOL_FETCH_DEPENDENCIES"] = True
        for part in ("BUILD_EXAMPLES", "BUILD_TOOLS", "BUILD_TESTS", "BUILD_BENCHMARKS", "CUDA", "MPI", "REMOTE"):
            toolchain.cache_variables[f"SPOOL_{part}"] = False
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        # Programs use the files that Spool installs for find_package.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["lib/cmake/spool"]
