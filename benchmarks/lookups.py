"""`NearestNeighbors` and an open `.model` against FAISS's exact indexes, on 63,000 references.

python -m benchmarks.lookups
"""

import sys
import time
from statistics import median

import faiss
import numpy as np

import dr_dask
from benchmarks.inputs import clothes, embeddings

REFERENCES, SINGLES = 63_000, 100
FLOORS = {clothes: 4, embeddings: 3}
SINGLE_FLOOR = 2


def ours(references):
    return dr_dask.NearestNeighbors().fit(references).kneighbors


def of_faiss(description):
    def build(references):
        index = faiss.index_factory(references.shape[1], description.format(references.shape[1]))
        index.train(references)
        index.add(references)
        return index.search

    return build


def one_query(search, queries):
    search(queries[:1], 10)
    return median(timed(search, query[None], 10)[0] for query in queries[:SINGLES])


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def measured(name, build, rows):
    """Seconds to build and answer 7,000 queries with k = 20; seconds for one with k = 10; the neighbours."""
    building, search = timed(build, rows[:REFERENCES])
    searching, (_, found) = timed(search, rows[REFERENCES:], 20)
    single = one_query(search, rows[REFERENCES:])
    print(f"  {name}: {building:.2f} + {searching:.2f} s; one query {1000 * single:.2f} ms", flush=True)
    return building + searching, single, found


def main():
    missed = False
    ours(np.eye(99))(np.eye(99), 1)
    for inputs, least in FLOORS.items():
        rows = np.load(inputs(70_000)[0]).reshape(70_000, -1)
        batch, single, found = measured("dr-dask", ours, rows)
        model = dr_dask.reduce(rows[:REFERENCES], method="none", quiet=True).model
        opened = one_query(model.kneighbors, rows[REFERENCES:])
        peers = [
            measured(description.format("d"), of_faiss(description), rows.astype(np.float32))
            for description in ("Flat", "PCA{},FlatL2Panorama16_512")
        ]
        ratios = [min(peer[at] for peer in peers) / own for at, own in ((0, batch), (1, single), (1, opened))]
        print(
            f"{inputs.__name__}: {ratios[0]:.1f} times as fast (floor {least}); one query {ratios[1]:.1f}, "
            f"and through .model ({1000 * opened:.2f} ms) {ratios[2]:.1f} (floor {SINGLE_FLOOR}); "
            f"{np.mean(found == peers[0][2]):.2%} of the neighbours are those of Flat's float32"
        )
        missed |= ratios[0] < least or min(ratios[1:]) < SINGLE_FLOOR
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
