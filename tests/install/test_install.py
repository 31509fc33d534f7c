"""Each way of getting weir, used from outside the checkout.

To save time, whole builds are unoptimised, and all but the package use Clang. A subproject is built as its parent
is: file by file, but for lib/.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).resolve().parents[2]
HELLO = Path(__file__).with_name("hello.c")
UNOPTIMISED = ["--buildtype=plain", "-Dwerror=true"]
CLANG = {"CC": "clang", "CXX": "clang++"}
THIRD_PARTY = ["fabric", "fmt", "ibmad", "ibnetdisc", "ibverbs", "jemalloc", "mlx5", "numa", "sodium"]
# Nothing of the build under test may stand in for what was installed.
FOREIGN = ("WEIR_", "FI_", "OMPI_", "GIT_", "DEB", "LD_LIBRARY_PATH", "LD_PRELOAD", "PKG_CONFIG_")
LOOPBACK = {"WEIR_TCP_INTERFACE": "lo", "OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl": "self"}


def run(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    environment.update({name: str(value) for name, value in (LOOPBACK | variables).items()})
    result = subprocess.run(
        command, cwd=cwd, env=environment, text=True, timeout=1800, check=False,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip
    assert result.returncode == 0, f"{command}:\n{result.stdout[-6000:]}"
    return result.stdout


class Tree:
    """An installed weir, wherever it lies now."""

    def __init__(self, prefix):
        self.prefix = Path(prefix)
        self.libdir = next(self.prefix.glob("lib*/**/libweir.so")).parent

    def flags(self, *query):
        moved = f"--define-variable=prefix={self.prefix}"
        return run("pkg-config", moved, *query, PKG_CONFIG_LIBDIR=self.libdir / "pkgconfig").split()

    def build_hello(self, folder, package="weir", *options):
        flags = self.flags("--cflags", "--libs", package)
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        run("cc", *strict, *options, HELLO, *flags, f"-Wl,-rpath,{self.libdir}", "-o", "hello", cwd=folder)
        return folder / "hello"

    def check_programs(self, folder):
        hello = self.build_hello(folder)
        assert "hello over shmem\n" in run(hello, cwd=folder)
        assert "hello over tcp\n" in run(hello, cwd=folder, WEIR_TRANSPORTS="tcp")

    def check_everything(self, folder):
        self.check_programs(folder)
        assert "hello over shmem\n" in run(self.build_hello(folder, "weir-alloc", "-DWITH_ALLOCATOR"))
        assert (self.libdir / "weir/libweir-verbs.so").is_file()
        assert (self.libdir / "weir/openmpi/5/mca_osc_weir.so").is_file()
        check_mpi(self.prefix / "bin/weir", folder)


def check_mpi(weir, folder):
    program = "from mpi4py import MPI; assert MPI.COMM_WORLD.allreduce(21) == 42"
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    settings = {"WEIR_STATS": "yes", "WEIR_LOG": "info"}
    output = run(weir, "run", "--", *mpirun, "/usr/bin/python3", "-c", program, cwd=folder, **settings)
    assert "Open MPI uses weir's own components" in output
    assert len(re.findall(r"\bshmem\.messages_sent=[1-9]", output)) == 2, output


@pytest.fixture(scope="module")
def installed():
    if "WEIRTEST_PREFIX" not in os.environ:
        pytest.skip("WEIRTEST_PREFIX names no installed tree")
    return Tree(os.environ["WEIRTEST_PREFIX"])


def test_meson_install_works_where_it_is_moved(installed, tmp_path):
    shutil.copytree(installed.prefix, tmp_path / "moved", symlinks=True)
    Tree(tmp_path / "moved").check_everything(tmp_path)


def test_cmake_finds_a_moved_tree_and_the_header_serves_cpp(installed, tmp_path):
    shutil.copytree(installed.prefix, tmp_path / "moved", symlinks=True)
    shutil.copy(HELLO, tmp_path)
    (tmp_path / "options.cpp").write_text(
        "#include <weir/weir.h>\n"
        "static bool is_right(const weir_options* given) {\n"
        "    return given->size == sizeof *given && given->flags == WEIR_QUIET && given->timeout_ms == 5;\n"
        "}\n"
        "int main() { return !is_right(WEIR_OPTIONS(.flags = WEIR_QUIET, .timeout_ms = 5)); }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\n"
        "project(hello C CXX)\n"
        "find_package(weir 2 QUIET)\n"
        'if(weir_FOUND)\n  message(FATAL_ERROR "it passes for version 2")\nendif()\n'
        "find_package(weir 1.0 REQUIRED)\n"
        "set(CMAKE_CXX_STANDARD 20)\n"
        "set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)\n"
        "add_compile_options(-pedantic -Wall -Wextra -Werror)\n"
        "add_executable(hello hello.c)\n"
        "target_compile_definitions(hello PRIVATE WITH_ALLOCATOR)\n"
        "target_link_libraries(hello weir::alloc)\n"
        "add_executable(options options.cpp)\n"
        "target_link_libraries(options weir::weir)\n"
    )
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path}/moved", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "hello over shmem\n" in run(tmp_path / "build/hello")
    run(tmp_path / "build/options")


def test_a_third_partys_transport_passes_the_conformance_suite(installed, tmp_path):
    shutil.copy(SOURCE / "docs/examples/transport/unix.c", tmp_path)
    options = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-Wl,--no-undefined"]
    run("cc", *options, "-o", "libweir-unix.so", "unix.c", *installed.flags("--cflags", "weir"), cwd=tmp_path)
    by_name = {"WEIR_TRANSPORT_PATH": tmp_path, "WEIR_TRANSPORTS": "unix"}
    assert "hello over unix\n" in run(installed.build_hello(tmp_path), **by_name)
    suite = Path(os.environ["WEIRTEST_BUILD"], "tests/conformance/conformance")
    assert re.search(r"PASSED +\] [1-9]\d+ tests", run(suite, "--gtest_brief=1", **by_name))


def test_the_debian_package(tmp_path):
    run(SOURCE / "tools/packaging/build-deb", cwd=tmp_path, DEB_BUILD_OPTIONS="noopt")
    (package,) = tmp_path.glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libibverbs1" in depends and "openmpi" not in depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert (tmp_path / "root/usr/share/man/man7/weir-transport.7.gz").is_file()
    Tree(tmp_path / "root/usr").check_everything(tmp_path)


@pytest.mark.parametrize(
    ("variables", "maintainer"),
    [
        ({}, "Git User <git@example.org>"),
        ({"DEBFULLNAME": "A & B/C", "DEBEMAIL": "deb@example.org"}, "A & B/C <deb@example.org>"),
        ({"DEBEMAIL": "Deb User <deb@example.org>"}, "Deb User <deb@example.org>"),
    ],
)
def test_the_packages_maintainer_is_whoever_builds_it(tmp_path, variables, maintainer):
    shutil.copytree(SOURCE / "tools/packaging", tmp_path / "tools/packaging")
    for name in ("LICENSE", "meson.build"):
        shutil.copy(SOURCE / name, tmp_path)
    (tmp_path / ".gitconfig").write_text("[user]\nname = Git User\nemail = git@example.org\n")
    stand_in = tmp_path / "dpkg-buildpackage"
    stand_in.write_text("#!/bin/sh\ncat debian/control\ndpkg-parsechangelog\ntouch ../weir_0.deb\n")
    stand_in.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    output = run("tools/packaging/build-deb", cwd=tmp_path, HOME=tmp_path, PATH=path, **variables)
    assert re.findall(r"^Maintainer: (.*)", output, re.MULTILINE) == [maintainer] * 2


def test_a_subproject_from_a_git_url_with_every_feature_disabled(tmp_path):
    origin = tmp_path / "origin"
    shutil.copytree(SOURCE, origin, ignore=lambda _, names: names if "meson-private" in names else [".git"])
    run("git", "init", cwd=origin)
    run("git", "add", ".", cwd=origin)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-m", "All", cwd=origin)

    project = tmp_path / "project"
    (project / "subprojects").mkdir(parents=True)
    shutil.copy(HELLO, project)
    (project / "subprojects/weir.wrap").write_text(
        f"[wrap-git]\nurl = {origin.as_uri()}\nrevision = HEAD\n[provide]\ndependency_names = weir\n"
    )
    (project / "meson.build").write_text(
        "project('hello', 'c')\n"
        "executable('hello', 'hello.c', dependencies: dependency('weir'), install: true)\n"
    )
    options = ["--force-fallback-for=weir", "--auto-features=disabled", f"--prefix={tmp_path}/prefix"]
    run("meson", "setup", "build", *UNOPTIMISED, *options, cwd=project, **CLANG)
    run("meson", "install", "-C", "build", cwd=project)
    assert "hello over shmem\n" in run(project / "build/hello")

    tree = Tree(tmp_path / "prefix")
    tree.check_programs(tmp_path)
    binaries = [*tree.libdir.rglob("*.so"), tree.prefix / "bin/weir"]
    needed = run("readelf", "--dynamic", *binaries)
    assert not re.search(r"libibverbs|libfabric|libjemalloc|libibnetdisc|libibmad", needed)


def current_libraries(folder):
    """A folder with pkg-config files for conda-forge's fmt, and the libfabric 2 that its MVAPICH ships."""
    if not shutil.which("micromamba"):
        pytest.skip("current fmt and libfabric come from conda-forge: install micromamba")
    conda = folder / "conda"
    run("micromamba", "create", "-yq", "-p", conda, "-c", "conda-forge", "fmt>=12", "mvapich>=4.1")
    # The rest of that environment would stand in for the system's libraries.
    current = folder / "current"
    for pattern in (
        "include/fmt",
        "include/rdma/f*.h",
        "include/rdma/providers",
        "lib/libfmt.so*",
        "lib/libfabric.so*",
    ):
        for path in conda.glob(pattern):
            link = current / path.relative_to(conda)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    for name in ("fmt.pc", "libfabric.pc"):
        (current / name).write_text(
            (conda / "lib/pkgconfig" / name).read_text().replace(str(conda), str(current))
        )
    return current


def test_clang_with_current_fmt_and_libfabric(tmp_path):
    current = current_libraries(tmp_path)
    assert run("pkg-config", "--modversion", "libfabric", PKG_CONFIG_PATH=current).startswith("2.")
    options = [
        *UNOPTIMISED,
        "--auto-features=enabled",
        f"--prefix={tmp_path}/prefix",
        f"--pkg-config-path={current}",
    ]
    compilers = CLANG | {"LDFLAGS": f"-Wl,-rpath,{current}/lib"}
    run("meson", "setup", tmp_path / "build", SOURCE, *options, **compilers)
    run("meson", "install", "-C", tmp_path / "build")
    tree = Tree(tmp_path / "prefix")
    assert not re.search(r"libfmt\.so\.9\b", run("readelf", "--dynamic", tree.libdir / "libweir.so"))
    tree.check_everything(tmp_path)


def stand_in_for_aarch64(library, folder):
    """A library with the symbols that this machine's has, and no code: enough to link against."""
    listing = run("nm", "--dynamic", "--defined-only", run("cc", f"-print-file-name={library}").strip())
    symbols = set(re.findall(r" [^A] (\w+)(?:@@\S+)?$", listing, re.MULTILINE))
    source = folder / f"{library}.s"
    source.write_text("".join(f".globl {name}\n{name}: nop\n" for name in symbols))
    run("aarch64-linux-gnu-gcc", "-shared", "-nostdlib", source, "-o", folder / library)


# The headers of this machine's libraries serve for aarch64 too.
def test_everything_compiles_and_links_for_aarch64(tmp_path):
    for name in THIRD_PARTY:
        stand_in_for_aarch64(f"lib{name}.so", tmp_path)
    (tmp_path / "cross.ini").write_text(
        "[binaries]\nc = ['clang', '--target=aarch64-linux-gnu']\n"
        "cpp = ['clang++', '--target=aarch64-linux-gnu']\n"
        f"pkgconfig = ['pkg-config', '--define-variable=libdir={tmp_path}']\n"
        "[host_machine]\nsystem = 'linux'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\nendian = 'little'\n"
    )
    # Open MPI's internal headers are those of one processor.
    options = [*UNOPTIMISED, "--auto-features=enabled", "-Dopen_mpi=disabled", "--cross-file=cross.ini"]
    run("meson", "setup", "build", SOURCE, *options, cwd=tmp_path)
    run("ninja", "-C", "build", cwd=tmp_path)
    binaries = [
        "lib/libweir.so", "verbs/libweir-verbs.so", "shmem/libweir-shmem.so", "tcp/libweir-tcp.so",
        "alloc/libweir-alloc.so", "plugin-api/ofi/libweir-fi.so", "tools/weir",
    ]  # fmt: skip
    assert run("readelf", "--file-header", *binaries, cwd=tmp_path / "build").count("AArch64") == len(
        binaries
    )
