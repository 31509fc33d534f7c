"""The installed manual is well formed, and covers every exported function and every setting."""

import ctypes
import json
import os
import re
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def prefix():
    return Path(os.environ.get("WEIRTEST_PREFIX") or pytest.skip("WEIRTEST_PREFIX names no installed tree"))


@pytest.fixture
def manual(prefix):
    return prefix / "share/man"


def pages(manual):
    found = [page for page in sorted(manual.glob("man?/*")) if not page.is_symlink()]
    assert found, f"no pages under {manual}"
    return found


def exported_functions(prefix):
    libraries = list(prefix.glob("lib*/**/libweir*.so"))
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", *libraries], text=True)
    return set(re.findall(r" T (weir_\w+)", symbols))


def settings(prefix):
    library = ctypes.CDLL(next(prefix.glob("lib*/**/libweir.so")))
    report = ctypes.c_char_p()
    assert library.weir_report_host(None, ctypes.byref(report)) == 0
    return {setting["name"] for setting in json.loads(report.value)["settings"]}


def test_pages_are_clean_under_mandoc(manual):
    lint = subprocess.run(
        ["mandoc", "-T", "lint", *pages(manual)], capture_output=True, text=True, check=False
    )
    # Which of the system's pages are installed is not ours to say. The next test follows our own references.
    assert [line for line in lint.stdout.splitlines() if "referenced manual not found" not in line] == []
    assert lint.returncode <= 1, lint.stderr


def test_references_lead_to_pages(manual):
    dangling = [
        f"{page.name}: {name}({section})"
        for page in pages(manual)
        for name, section in re.findall(r"^\.Xr (\S*weir\S*) (\d)", page.read_text(), re.MULTILINE)
        if not (manual / f"man{section}/{name}.{section}").exists()
    ]
    assert dangling == []


def test_every_exported_function_has_a_page_with_its_synopsis(prefix, manual):
    def is_documented(function):
        page = manual / f"man3/{function}.3"
        return page.exists() and re.search(rf"^\.Ft .*\n\.F[no] {function}\b", page.read_text(), re.MULTILINE)

    functions = exported_functions(prefix)
    assert "weir_send" in functions
    assert [function for function in sorted(functions) if not is_documented(function)] == []


def test_the_entries_of_weir_7_are_exactly_the_settings(prefix, manual):
    items = re.findall(r"^\.It Ev .*", (manual / "man7/weir.7").read_text(), re.MULTILINE)
    assert set(re.findall(r"\bWEIR_[A-Z_]+", " ".join(items))) == settings(prefix)
