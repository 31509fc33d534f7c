import pytest
from jobs import Stack, build_folder


@pytest.fixture
def model(tmp_path):
    """Open MPI 4, with each rank a node of the verbs model."""
    library = build_folder() / "tests/verbs-model/libverbs-model.so"
    if not library.exists():
        pytest.skip("the verbs model was not built: install libibverbs-dev")
    (tmp_path / "fabric").touch()
    stack = Stack("ompi4", "verbs")
    stack.libraries.append(library)
    stack.variables |= {
        "VERBS_MODEL_FABRIC": str(tmp_path / "fabric"),
        "VERBS_MODEL_RANKS_PER_NODE": "1",
        "VERBS_MODEL_MEMLOCK": "unlimited",
    }
    return stack
