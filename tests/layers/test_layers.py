"""An include points down or stays in its layer, and nothing outside lib/ but its tests includes any of it."""

import os
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
# The folders of lib/, from the bottom. "" is lib/ itself.
LAYERS = [["base", "memory"], ["link"], ["session"], ["protocol"], ["rma"], ["api", "report", "progress", ""]]
RANKS = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
OUTSIDERS = ["alloc", "plugin-api", "shmem", "support", "tcp", "tools", "verbs"]


def rank_of(path):
    """None for an unknown folder of lib/, and -1 outside lib/."""
    return RANKS.get("/".join(path.parts[1:-1])) if path.parts[0] == "lib" else -1


def faults_of(root, path):
    text, rank = (root / path).read_text(), rank_of(path)
    if rank is None:
        yield f"{path} is in a folder that has no layer"
        return
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M):
        target = Path(os.path.normpath(path.parent / name if (root / path.parent / name).is_file() else name))
        if rank_of(target) is None or rank_of(target) > rank:
            yield f"{path} includes {target}"
    if 0 <= rank < RANKS[""] and re.search(r"\bWorker\b", text):
        yield f"{path} names Worker"


def faults(root):
    files = [file for folder in ["lib", *OUTSIDERS] for file in (root / folder).rglob("*.[ch]*")]
    sources = [file.relative_to(root) for file in files if file.suffix in (".c", ".h", ".cpp", ".hpp")]
    assert sources
    return [fault for path in sources for fault in faults_of(root, path)]


def test_the_layers_hold():
    assert all((SOURCE / folder).is_dir() for folder in OUTSIDERS)
    assert faults(SOURCE) == []


@pytest.mark.parametrize(
    "path, text, fault",
    [
        ("lib/memory/a.hpp", '#include "lib/link/a.hpp"', "includes lib/link/a.hpp"),
        ("lib/link/a.cpp", "# include <lib/session/a.hpp>", "includes lib/session/a.hpp"),
        ("lib/session/a.cpp", '#include "lib/protocol/a.hpp"', "includes lib/protocol/a.hpp"),
        ("lib/protocol/a.cpp", '#include "lib/rma/a.hpp"', "includes lib/rma/a.hpp"),
        ("lib/rma/a.cpp", '#include "../worker.hpp"', "includes lib/worker.hpp"),
        ("lib/api/a.cpp", '#include "lib/new/a.hpp"', "includes lib/new/a.hpp"),
        ("lib/new/a.cpp", "", "is in a folder that has no layer"),
        ("lib/rma/a.hpp", "class Worker;", "names Worker"),
        ("tools/perf/a.cpp", '#include "lib/base/a.hpp"', "includes lib/base/a.hpp"),
        ("plugin-api/ofi/a.c", '#include "../../lib/worker.hpp"', "includes lib/worker.hpp"),
        ("tcp/a.hpp", '#include "lib/base/a.hpp"', "includes lib/base/a.hpp"),
    ],
)
def test_a_breach_is_found(tmp_path, path, text, fault):
    for name, contents in {"lib/worker.hpp": '#include "lib/rma/a.hpp"\nclass Worker;', path: text}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(contents)
    assert faults(tmp_path) == [f"{path} {fault}"]
