import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, save_arrays


def test_threads_load_arrays_while_collections_make_them_take_turns(tmp_path):
    save_arrays(file := Location.of(tmp_path / "saved.npz"), values=np.arange(3))

    def load(depth):
        return load(depth - 1) if depth else {load_arrays(file)["values"].sum() for _ in range(100)}

    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: time.sleep(1e-5))
    gc.set_threshold(5)
    try:
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(load, [0, 3, 6])) == [{3}] * 3
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
