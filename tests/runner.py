"""Builds weir and runs its tests: natively, on the verbs model, and on Soft-RoCE in a guest."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

SOURCE = Path(__file__).resolve().parents[1]
SANITIZERS = {"address": "address,undefined", "thread": "thread"}
# ThreadSanitizer is slow, and has something to say only where there are threads.
THREADED = ["conformance-shmem", "conformance-tcp", "conformance-rc", "registrar"]
# These run no code of weir's, or little that other runs under AddressSanitizer do not.
UNSANITIZED = (
    r"abi|spin-.*|device-behaviour|model-features|conformance-.*-faults|conformance-(rc|tcp|shmem)-least"
    r"|conformance-mlx5-.*|conformance-xrc|containers|service-verbs|sessions-.*-rc"
)
# They start before the rest of their group, which would otherwise end by waiting for them.
LONGEST = r"conformance-rc(-cold-faults)?|verbs(-crowd)?|replay|transports|service-verbs"
# Programs that run side by side: the first use one core each, and the others mostly sleep.
TOGETHER = {
    r"spin-.*|conformance-.*|ledger-.*|lies|replay|transports|verbs|verbs-crowd|service-rxe": 2,
    r"service-.*-long|stopped-process": 4,
    r"service-.*": 3,
    r"verbs-rails|verbs-arp|containers": 3,
    r"sessions-.*": 10,
}


@dataclass
class Tally:
    passed: int = 0
    failed: list = field(default_factory=list)
    skipped: list = field(default_factory=list)

    def add(self, other):
        self.passed += other.passed
        self.failed += other.failed
        self.skipped += other.skipped


def programs(build, suites):
    listed = json.loads((build / "meson-info/intro-tests.json").read_text())
    return [test for test in listed if {suite.split(":")[-1] for suite in test["suite"]} & set(suites)]


def chosen(build, options):
    tests = programs(build, ["native", "model"] + (["slow"] if options.slow else []))
    if options.sanitize == "thread":
        return [test for test in tests if test["name"] in THREADED]
    return [test for test in tests if not (options.sanitize and re.fullmatch(UNSANITIZED, test["name"]))]


def make(build, options):
    choices = ["-Dtests=true", "-Dwerror=true", "--auto-features=enabled"]
    if not options.sanitize:
        return subprocess.run([SOURCE / "tools/build", build, *choices], check=True)
    choices += [f"-Db_sanitize={SANITIZERS[options.sanitize]}", "-Doptimization=0"]
    # Line numbers are enough for a report. shmem's fences order other processes, which TSan doesn't see.
    choices += ["-Dc_args=-g1", "-Dcpp_args=-g1 -Wno-tsan"]
    subprocess.run([SOURCE / "tools/build", "--configure-only", build, *choices], check=True)
    needed = {name for test in chosen(build, options) for name in test["depends"]}
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())
    files = [os.path.relpath(target["filename"][0], build) for target in targets if target["id"] in needed]
    return subprocess.run(["ninja", "-C", build, "--quiet", f"-j{os.cpu_count()}", *files], check=True)


def excerpt(output):
    """The end of each GoogleTest case that failed, or else of the whole output."""
    ends = [end.end() for end in re.finditer(r"^\[  FAILED  \] .* ms\)$", output, re.MULTILINE)][:5]
    failed = [output[start:end].rpartition("[ RUN      ]")[2] for start, end in pairwise([0, *ends])]
    return "\n".join(line[:600] for part in failed or [output] for line in part.splitlines()[-60:])


def run_program(test, build, variables=None):
    """One of Meson's tests. A GoogleTest program counts as its cases."""
    tally = Tally()
    start = time.monotonic()
    result = subprocess.run(
        ["timeout", "--kill-after=5", str(test["timeout"] or 3600), *test["cmd"]],
        env=os.environ | test["env"] | (variables or {}),
        cwd=test["workdir"] or build,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    name, output = test["name"], result.stdout
    (build / "test-logs" / f"{name}.log").write_text(output)
    cases = re.search(r"^\[  PASSED  \] (\d+) test", output, re.MULTILINE)
    skipped = re.search(r"^\[  SKIPPED \] (\d+) test", output, re.MULTILINE)
    if result.returncode == 77 or skipped:
        reasons = re.findall(r"Skipped\n(.+)", output) or output.splitlines()[-1:]
        tally.skipped.append(f"{name}: {'; '.join(dict.fromkeys(reasons))}")
    passed = int(cases[1]) if cases else int(result.returncode == 0)
    tally.passed += passed
    failed = result.returncode not in (0, 77) or (cases and not passed and not skipped)
    if failed:
        tally.failed.append(name)
        print(excerpt(output))
    print(
        f"{'FAILED' if failed else 'ok':7}{name:32}{passed:4} passed {time.monotonic() - start:6.1f} s",
        flush=True,
    )
    return tally


def run_programs(tests, build, options, tally):
    def run(test):
        shorter = options.sanitize and "WEIRTEST_SCALE" not in test["env"]
        return run_program(test, build, {"WEIRTEST_SCALE": "20"} if shorter else None)

    left = sorted(tests, key=lambda test: not re.fullmatch(LONGEST, test["name"]))
    for names, at_once in (TOGETHER | {".*": 1}).items():
        group = [test for test in left if re.fullmatch(names, test["name"])]
        left = [test for test in left if test not in group]
        with ThreadPoolExecutor(at_once) as pool:
            for outcome in pool.map(run, group):
                tally.add(outcome)


def run_pytest(build, name, markers, tally):
    report = build / f"test-logs/{name}.xml"
    report.unlink(missing_ok=True)
    words = ["-q", "-m", markers, "--durations=5", f"--junitxml={report}", "-p", "no:cacheprovider"]
    status = subprocess.call([sys.executable, "-m", "pytest", *words, SOURCE / "tests"], cwd=SOURCE)
    failures = len(tally.failed)
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        if (skip := case.find("skipped")) is not None:
            tally.skipped.append(f"{case.get('name')}: {skip.get('message')}")
        elif case.find("failure") is not None or case.find("error") is not None:
            tally.failed.append(case.get("name"))
        else:
            tally.passed += 1
    if status != 0 and len(tally.failed) == failures:
        tally.failed.append(f"pytest -m '{markers}'")


def run_in_guest(build, options, tally):
    """One boot serves every test. The guest can write only the folder that it starts in."""
    if platform.machine() != "x86_64":
        return tally.skipped.append("Soft-RoCE: the guest needs an x86-64 host")
    if subprocess.call([SOURCE / "tests/rxe-vm", "--prepare"]) != 0:
        return tally.skipped.append("Soft-RoCE: Debian's kernel package could not be fetched for the guest")
    outcome = build / "test-logs/guest.json"
    outcome.unlink(missing_ok=True)
    words = [sys.executable, Path(__file__).resolve(), "--inside-guest", "--build", build]
    words += ["--slow"] if options.slow else []
    subprocess.call([SOURCE / "tests/rxe-vm", *words], cwd=build, env=os.environ | {"RXE_VM_SECONDS": "1800"})
    if not outcome.exists():
        return tally.failed.append("the Soft-RoCE guest")
    return tally.add(Tally(**json.loads(outcome.read_text())))


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/run", description=__doc__)
    parser.add_argument(
        "--slow", action="store_true", help="add the long runs, packaging and conda-forge's MPIs"
    )
    parser.add_argument(
        "--sanitize", choices=SANITIZERS, help="run the programs under ASan and UBSan, or TSan"
    )
    parser.add_argument(
        "--adapter", action="store_true", help="only the conformance suite, on this machine's adapter"
    )
    parser.add_argument("--build", type=Path, help="the build folder (default: under build/)")
    parser.add_argument("--build-only", action="store_true", help="build what would be run, and stop")
    parser.add_argument("--inside-guest", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    options = parse_options()
    build = (options.build or SOURCE / "build" / (options.sanitize or "tests")).resolve()
    if not options.inside_guest:
        make(build, options)
    if options.build_only:
        return 0
    (build / "test-logs").mkdir(exist_ok=True)
    os.environ |= {
        "WEIRTEST_BUILD": str(build),
        "WEIRTEST_PREFIX": str(build / "prefix"),
        "WEIR_TCP_INTERFACE": "lo",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        "TSAN_OPTIONS": "halt_on_error=1:die_after_fork=0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
    }
    quick = "" if options.slow else " and not slow"
    tally = Tally()

    if options.inside_guest:
        run_programs(programs(build, ["rxe"]), build, options, tally)
        run_pytest(build, "pytest-rxe", "rxe" + quick, tally)
        (build / "test-logs/guest.json").write_text(json.dumps(vars(tally)))
        return 0
    if options.adapter:
        (test,) = (test for test in programs(build, ["rxe"]) if test["name"] == "conformance-rxe")
        tally.add(run_program(test | {"name": "conformance-adapter"}, build, {"WEIRTEST_SCALE": "100"}))
    else:
        run_programs(chosen(build, options), build, options, tally)
        if not options.sanitize:
            run_pytest(build, "pytest", "not rxe" + quick, tally)
            run_in_guest(build, options, tally)

    for skip in tally.skipped:
        print(f"SKIPPED, NOT TESTED: {skip}")
    for failure in tally.failed:
        print(f"FAILED: {failure}")
    print(f"{tally.passed} passed, {len(tally.failed)} failed, {len(tally.skipped)} skipped")
    # A user may lack a rig; CI may not.
    return int(bool(tally.failed or (tally.skipped and os.environ.get("CI"))))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError:
        sys.exit("The build failed.")
