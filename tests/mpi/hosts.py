"""The MPI libraries that load weir, and how to build and start programs for each.

`ompi4` is Debian's Open MPI. `ompi5` and `mpich` come from conda-forge, with current libfabric and UCX, and
are put in the user's cache folder on first use. `python3 hosts.py` fetches both now.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir"

Command = Sequence[str | Path]

# Open MPI 5 doesn't start on loopback alone, so the namespace has a link that leads nowhere.
INTERFACE = "test0"
ADDRESS = "192.0.2.1"
PRIVATE_NETWORK = f"""
    mount -t sysfs sysfs /sys && ip link set lo up &&
    ip link add {INTERFACE} type veth peer name test1 && ip address add {ADDRESS}/24 dev {INTERFACE} &&
    ip link set {INTERFACE} up && ip link set test1 up && exec "$@"
"""


class Missing(Exception):
    """A host is not installed, and cannot be."""


@dataclass(frozen=True)
class Host:
    name: str
    package: str = ""  # on conda-forge
    companions: tuple[str, ...] = ("libfabric", "ucx")  # installed with it

    @property
    def folder(self) -> Path:
        return CACHE / self.name

    def tool(self, name: str) -> str:
        """The path of `mpicc` or `mpiexec`."""
        if self.package:
            self.install()
            return str(self.folder / "bin" / name)
        if path := shutil.which(f"{name}.openmpi"):
            return path
        raise Missing(f"{name}.openmpi is missing: install openmpi-bin and libopenmpi-dev")

    def install(self) -> None:
        finished = self.folder / "installed"
        if finished.exists():
            return
        if not shutil.which("micromamba"):
            raise Missing(f"{self.name} comes from conda-forge: install micromamba")
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / f"{self.name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if finished.exists():
                return
            shutil.rmtree(self.folder, ignore_errors=True)
            create: Command = ["micromamba", "create", "-yq", "-p", self.folder, "-c", "conda-forge"]
            subprocess.run([*create, self.package, *self.companions], check=True, stdout=sys.stderr)
            finished.touch()

    def build(self, sources: Sequence[Path], program: Path) -> Path:
        """Compiles C sources with the system's compiler."""
        rpath = [f"-Wl,-rpath,{self.folder}/lib"] if self.package else []
        command: Command = [self.tool("mpicc"), "-O2", "-pthread", *sources, "-o", program, *rpath]
        subprocess.run(command, check=True, env=os.environ | {"OMPI_CC": "gcc", "MPICH_CC": "gcc"})
        return program

    def launcher(self, ranks: int, binding: str = "none") -> list[str]:
        """The words before a program's own. `binding` is "none" or "core"."""
        words = [self.tool("mpiexec"), "-n", str(ranks), "--bind-to", binding]
        return words if self.name == "mpich" else [*words, "--oversubscribe"]

    def over_provider(self, provider: str) -> dict[str, str]:
        """The variables that send all messages through one libfabric provider."""
        if self.name == "mpich":
            return {"FI_PROVIDER": provider, "MPIR_CVAR_CH4_NETMOD": "ofi", "MPIR_CVAR_NOLOCAL": "1"}
        return {
            "FI_PROVIDER": provider,
            "OMPI_MCA_pml": "cm",
            "OMPI_MCA_mtl": "ofi",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_opal_common_ofi_provider_include": provider,
        }

    def over_weir(self, prefix: Path, transports: str) -> dict[str, str]:
        """What `weir run` gives a job, and what makes MPICH use weir within a node too."""
        command: Command = [prefix / "bin/weir", "run", "--json", "--transport", transports, "--"]
        described = json.loads(subprocess.check_output([*command, self.tool("mpiexec")]))
        return {**described["environment"], "MPIR_CVAR_NOLOCAL": "1"}


HOSTS = {
    host.name: host for host in (Host("ompi4"), Host("ompi5", "openmpi>=5,<6"), Host("mpich", "mpich>=5,<6"))
}


def in_private_network(command: Command) -> Command:
    user = ["--user", "--map-root-user"] if os.geteuid() != 0 else []
    return ["unshare", *user, "--net", "--mount", "sh", "-c", PRIVATE_NETWORK, "sh", *command]


def run(
    command: Command, variables: Mapping[str, str], seconds: float = 120, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a job to its end, or for `seconds`, and captures what it prints."""
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return subprocess.run(
        ["timeout", "--verbose", "--kill-after=5", str(seconds), *command],
        env={**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin", **as_root, **variables},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


if __name__ == "__main__":
    for each in HOSTS.values():
        print(each.name, each.tool("mpiexec"))
