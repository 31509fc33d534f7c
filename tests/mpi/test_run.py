"""`weir run` picks a door that gives right results, or says why weir carries nothing."""

import json
import re
import shutil

import hosts
import pytest
from jobs import Job, cases_for, each_host, each_open_mpi, prefix, provider, with_libraries

# Each goes wrong under some setting of a library's own libfabric layer.
DELICATE = "accumulate accumulate-pair unaligned claim-strided claim-synchronous cancel-send"
OTHER_RELEASE = hosts.Host("ompi506", "openmpi=5.0.6", companions=("libfabric",))


def installed(host):
    try:
        host.tool("mpiexec")
    except hosts.Missing as reason:
        pytest.skip(str(reason))
    return host


def attempt(host, words, options="", tree=None, before=(), **variables):
    host = installed(hosts.HOSTS.get(host, host))
    weir = [(tree or prefix()) / "bin/weir", "run", "--transport", "tcp", "--set", "STATS=1", "--"]
    job = [*host.launcher(2), *options.split(), *with_libraries([cases_for(host), *words.split()])]
    return hosts.run(hosts.in_private_network([*weir, *before, *job]), variables, seconds=60)


def lines_of(result):
    return re.findall(r"^weir: (?!stats )(.*)", result.stderr, re.MULTILINE)


def assert_carries_nothing(result, cause):
    assert result.returncode == 0, result.stderr
    (line,) = lines_of(result)
    assert re.match(rf"weir carrie[sd] nothing in this job, since .*{cause}", line)
    assert not re.search(r"\.messages_sent=[1-9]", result.stderr)


def doors(tree, *folders):
    report = hosts.run(
        [tree / "bin/weir", "doctor", "--json"], {"PATH": ":".join(map(str, [*folders, "/usr/bin"]))}
    )
    return {library["launcher"]: library for library in json.loads(report.stdout)["mpi"]["libraries"]}


@pytest.fixture
def tree(tmp_path):
    """An installed weir whose components are each in the other version's folder."""
    shutil.copytree(prefix(), tmp_path / "weir", symlinks=True)
    folder = tmp_path / "weir" / provider().parents[1].relative_to(prefix()) / "weir/openmpi"
    for old, new in ("4", "x"), ("5", "4"), ("x", "5"):
        if (folder / old).exists():
            (folder / old).rename(folder / new)
    return tmp_path / "weir"


@each_host
def test_delicate_programs_are_right(host):
    result = attempt(host, DELICATE, MPIR_CVAR_NOLOCAL="1")
    job = Job(result, "tcp")
    assert len(job.workers) == 2 and lines_of(result) == []
    job.assert_carried(2 * 2 * 800)


@each_open_mpi
def test_components_for_another_version_give_way_to_the_provider(host, tree):
    result = attempt(host, f"{DELICATE} share-window", tree=tree, WEIR_LOG="info")
    Job(result, "tcp").assert_carried(2 * 2 * 800)
    assert "Open MPI uses the libfabric provider, since weir" in result.stderr


@each_open_mpi
def test_the_provider_takes_an_unaligned_atomic_from_a_program_with_threads(host, tree):
    Job(attempt(host, "threads 10 unaligned", tree=tree), "tcp").assert_carried(2 * 10)


@pytest.mark.slow
def test_a_release_with_other_objects_gets_the_provider():
    result = attempt(OTHER_RELEASE, DELICATE, WEIR_LOG="info")
    Job(result, "tcp").assert_carried(2 * 2 * 800)
    assert "provider, since weir's components were built for another release" in result.stderr


@each_open_mpi
def test_a_launcher_that_weir_does_not_know_gets_the_components_too(host):
    result = attempt(
        host, "put-get 100", before=["env"], WEIR_LOG="info", OMPI_MCA_pml="ob1", OMPI_MCA_osc="rdma"
    )
    assert Job(result, "tcp").total("rma_operations") > 0
    assert lines_of(result).count("Open MPI uses weir's own components") == 1


@each_open_mpi
@pytest.mark.parametrize(
    ("options", "before"),
    [("--mca pml ob1", []), ("", ["env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=^ofi,uct,openib"])],
)
def test_another_pml_is_respected(host, options, before):
    assert_carries_nothing(attempt(host, "matching 100 put-get 100", options, before=before), "`pml ob1`")


@each_open_mpi
def test_a_tool_may_come_before_mpi_init(host):
    job = Job(attempt(host, "put-get 100", WITH_TOOL="1"), "tcp")
    assert len(job.workers) == 2 and job.total("rma_operations") > 0


@pytest.mark.parametrize("options", ["", "--mca mca_base_param_files {}", "--tune {}"])
def test_variables_that_a_file_has_open_mpi_export_stay(tmp_path, options):
    file = tmp_path / ("other.conf" if options else ".openmpi/mca-params.conf")
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        "--mca mca_base_env_list MINE=a:b\n" if "tune" in options else "mca_base_env_list = MINE=a:b\n"
    )
    launcher = [*installed(hosts.HOSTS["ompi4"]).launcher(1), *options.format(file).split()]
    command = [prefix() / "bin/weir", "run", "--", *launcher, "sh", "-c", 'echo "$MINE $FI_PROVIDER"']
    assert hosts.run(hosts.in_private_network(command), {"HOME": str(tmp_path)}).stdout == "a:b weir\n"


@each_open_mpi
def test_the_commands_own_folders_and_hooks_do_not_hide_weirs(host):
    hook = "--mca hook comm_method" if host == "ompi5" else ""
    result = attempt(
        host, "matching 100", f"--mca mca_base_component_path SYSTEM_DEFAULT {hook}", WEIR_LOG="info"
    )
    assert Job(result, "tcp").total("messages_sent") > 0
    assert "Open MPI uses weir's own components" in lines_of(result)


def test_open_mpis_libfabric_layer_may_be_asked_for():
    result = attempt("ompi4", "matching 100", "--mca pml cm --mca mtl ofi")
    assert Job(result, "tcp").total("messages_sent") > 0 and lines_of(result) == []


def test_a_job_that_can_use_neither_door_runs_without_weir(tree):
    result = attempt("ompi4", "matching 100", "--mca btl self,vader", tree=tree)
    assert_carries_nothing(result, "did not use libfabric")


@pytest.mark.slow
def test_a_job_that_is_to_outlive_its_ranks_runs_without_weir():
    assert_carries_nothing(attempt("ompi5", "matching 100", "--mca mpi_ft_enable 1"), "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "one node.*MPIR_CVAR_NOLOCAL=1"),
        ("-genv FI_PROVIDER tcp", 'FI_PROVIDER="tcp"'),
        ("-genv MPIR_CVAR_CH4_NETMOD ucx -genv UCX_TLS self,sm", "MPIR_CVAR_CH4_NETMOD=ucx"),
    ],
)
def test_mpich_says_when_it_gives_weir_nothing(options, cause):
    assert_carries_nothing(attempt("mpich", "share-window matching 100", options), cause)


def test_an_mpich_without_libfabric_is_not_asked_for_it(tmp_path):
    show = 'echo "${MPIR_CVAR_CH4_NETMOD-unset}"'
    scripts = {
        "bin/mpiexec": f'test "$1" = --version && echo "HYDRA build details:" || {show}',
        "bin/mpichversion": 'printf "MPICH Version:\\t4.0.2\\nMPICH Device:\\tch4:ucx\\n"',
        "lib/srun": show,
    }
    for name, line in scripts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    build = (
        'cc -shared main.c -o lib/libmpi.so && cc main.c -Llib -Wl,--no-as-needed -lmpi "-Wl,-rpath,$PWD/lib"'
    )
    assert hosts.run(["sh", "-c", build], {}, folder=tmp_path).returncode == 0

    for command in ["bin/mpiexec"], ["lib/srun", "-n", "2", "./a.out"]:
        result = hosts.run([prefix() / "bin/weir", "run", "--", *command], {}, folder=tmp_path)
        assert result.stdout == "unset\n"
        assert_carries_nothing(result, "MPICH 4.0.2 was built without libfabric")
    assert doors(prefix(), tmp_path / "bin")[str(tmp_path / "bin/mpiexec")]["door"] == "none"


@pytest.mark.slow
def test_doctor_names_each_librarys_door(tree):
    expected = {"ompi5": "components", "mpich": "provider", OTHER_RELEASE: "provider"}
    launchers = {
        installed(hosts.HOSTS.get(host, host)).folder / "bin/mpiexec": door for host, door in expected.items()
    }
    found = doors(prefix(), *(launcher.parent for launcher in launchers))
    assert {launcher: found[str(launcher)]["door"] for launcher in launchers} == launchers
    (debians,) = (library for library in doors(tree).values() if library["name"].startswith("Open MPI 4.1"))
    assert debians["door"] == "provider" and "weir" in debians["reason"]
