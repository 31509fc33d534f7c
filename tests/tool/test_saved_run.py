"""The files that --merge and --baseline read. Each is refused before anything is measured."""

import json

import pytest
from test_stat import saved_rank
from test_sweep import earlier_run
from weir_command import weir_json

READERS = {"stat": ["--merge"], "sweep": ["--local", 2, "-s", 4096, "--baseline"], "fabric": ["--baseline"]}


def refusal(command, path):
    error = weir_json(command, *READERS[command], path, status=1)["error"]
    if "-Dfabric" in error:
        pytest.skip("built without weir fabric")
    assert path.name in error
    return error


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param('{"a": ' + "[" * 200_000 + "]" * 200_000 + ', "b": 1}', "over 32 deep", id="lists"),
        pytest.param('{"a":' * 200_000, "over 32 deep", id="objects"),
        (" \n", "it is empty"),
        ('{\n"a": 1,\nb\n}', "line 3 is not valid JSON"),
        ('{"command": "plan"}', "another command"),
        ("{}", "' not found"),
    ],
)
def test_a_refusal_says_why(tmp_path, command, text, words):
    (tmp_path / "saved.json").write_text(text)
    assert words in refusal(command, tmp_path / "saved.json")


@pytest.mark.parametrize("command", READERS)
def test_what_cannot_be_read(tmp_path, command):
    with (tmp_path / "saved.json").open("wb") as file:
        file.truncate((512 << 20) + 1)
    assert "over 512 MiB" in refusal(command, tmp_path / "saved.json")
    assert "Is a directory" in refusal(command, tmp_path)


def test_a_baseline_is_one_run(tmp_path):
    path = earlier_run(tmp_path, "ab")
    path.write_text(2 * path.read_text())
    assert "more than one run" in refusal("sweep", path)


def test_brackets_in_names_and_byte_order_marks_do_no_harm(tmp_path):
    names = ['"' + "[" * 40 + "\\", "}}"]
    reports = [{"processes": [saved_rank(rank, None, name=name)]} for rank, name in enumerate(names)]
    (tmp_path / "all.json").write_bytes(b"".join(json.dumps(each).encode("utf-8-sig") for each in reports))
    merged = weir_json("stat", "--merge", tmp_path / "all.json")
    assert [each["name"] for each in merged["processes"]] == names
