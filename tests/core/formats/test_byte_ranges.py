import numpy as np
import pytest

from core.base.errors import InvalidModelError
from core.formats.byte_ranges import Computed, FileRange, write_chunks
from core.graph.tensor import Tensor

DATA = np.random.default_rng(0).bytes(3_500_000)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(DATA)
    return tmp_path / "source"


def test_each_kind_of_chunk_lands_in_its_place_and_the_plain_bytes_come_first(source, tmp_path):
    out, seen = tmp_path / "out", []
    numbers = Computed(Tensor.of(np.array([1, 2], np.uint8)))
    chunks = [b"head", FileRange(source, 7, 3_400_001), numbers, b"", b"middle", FileRange(source, 0, 5)]
    write_chunks(out, chunks, lambda: seen.append(out.read_bytes()))
    assert out.read_bytes() == b"head" + DATA[7:3_400_008] + b"\1\2middle" + DATA[:5]
    assert seen == [b"head" + bytes(3_400_003) + b"middle" + bytes(5)]


def test_no_chunks_give_an_empty_file(tmp_path):
    write_chunks(tmp_path / "out", [])
    assert (tmp_path / "out").read_bytes() == b""


@pytest.mark.parametrize("offset", [1_000_000, 2_000_000])
def test_a_source_that_has_shrunk_is_an_error_whichever_thread_meets_it(source, tmp_path, offset):
    with pytest.raises(InvalidModelError, match="became shorter"):
        write_chunks(tmp_path / "out", [FileRange(source, offset, len(DATA) - offset + 1)])
