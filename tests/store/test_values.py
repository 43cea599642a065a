"""A segment is unpacked once for all its readers, of whom some are on worker threads."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

from runwire.store.edits import Edit
from runwire.store.values import GrowingValues, Value, Values


def test_several_threads_rebuild_versions_while_others_are_forgotten():
    start, growing = random.Random(1).randbytes(1000).hex().encode(), GrowingValues()
    texts = [start + b"more " * n for n in range(12)]
    for text in texts:
        list(growing.add(Value(1, 0, Edit([], text)), may_edit=True))
    values, usual = Values(growing.all), sys.getswitchinterval()
    values._room = 3 * len(start)

    def count_wrong(seed):
        return sum(values.text(n) != texts[n] for n in random.Random(seed).choices(range(12), k=2000))

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as workers:
            assert list(workers.map(count_wrong, range(4))) == [0] * 4
    finally:
        sys.setswitchinterval(usual)
    assert values._room + sum(map(len, values._texts.values())) == 3 * len(start)
