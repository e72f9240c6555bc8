import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dr_dask.core.duplicates import duplicates
from dr_dask.errors import InputError
from dr_dask.planning import costs
from dr_dask.stages.context import Context
from dr_dask.stages.rows import cutting, folding, passes
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.rows.identical import identical_rows, rows_with, surviving
from dr_dask.stages.rows.splitting import Part
from dr_dask.stages.rows.units import with_copies
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset
from tests import oracle, support


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(passes, "FEW_ROWS", 2**20)


def stored(label, id_hash, group=None, row_hash=None):
    """A context, and a data group without features."""
    out, rows = Location.of(tempfile.mkdtemp(dir=".")), len(label)
    columns = {
        "label": np.asarray(label, np.int32),
        "id_hash": id_hash,
        "group": np.arange(rows) if group is None else lowest_of(group),
        "row_hash": np.asarray(np.arange(rows) if row_hash is None else row_hash, np.uint64),
    }
    for name, values in columns.items():
        arrays.write_array(out / name, values, ("row",))
    return Context(out, None), Dataset(out, "key", rows, 1, "uint8", max(label) + 1, {})


def hashes(rows):
    return np.random.default_rng(9).integers(2**64, size=rows, dtype=np.uint64)


def lowest_of(names):
    _, first, inverse = np.unique(names, return_index=True, return_inverse=True)
    return first[inverse]


def split(label, id_hash=None, group=None, row_hash=None, folds=10, seed=0):
    ctx, dataset = stored(label, hashes(len(label)) if id_hash is None else id_hash, group, row_hash)
    units = with_copies(ctx, dataset, identical_rows(ctx, dataset))
    made = folding.assign(ctx, Strata(dataset), units, folds, seed)
    fold = arrays.read(made.column.location)
    assert np.array_equal(made.sizes, np.bincount(fold, minlength=folds))
    return SimpleNamespace(fold=fold, unit=arrays.read(units.column.location))


def sample(label, id_hash, count, seed):
    ctx, dataset = stored(label, id_hash)
    return cutting.sample(ctx, Strata(dataset), count, seed)


def counts(label, fold, folds=10):
    """(class, fold)."""
    return np.bincount(label * folds + fold, minlength=(label.max() + 1) * folds).reshape(-1, folds)


@pytest.mark.parametrize("seed", range(20))
def test_folds_differ_by_one_row_at_most_in_each_class_and_in_all(seed):
    random = np.random.default_rng(seed)
    sizes, folds = [2, *random.geometric(0.08, random.integers(1, 30))], int(random.integers(2, 40))
    label = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    table = counts(label, split(label, folds=folds, seed=seed).fold, folds)
    assert np.ptp(table, axis=1).max() <= 1
    assert np.ptp(table.sum(axis=0)) <= 1


def test_folds_follow_ids_and_the_seed_but_not_the_order_of_rows():
    label, ids, order = np.arange(500) % 7, hashes(500), np.random.default_rng(0).permutation(500)
    group = np.where(np.arange(500) < 200, np.arange(500) // 4, np.arange(500))
    fold = split(label, ids, group).fold
    assert np.array_equal(split(label[order], ids[order], group[order]).fold, fold[order])
    assert np.mean(split(label, ids, group, seed=1).fold == fold) < 0.2


def test_adding_rows_moves_few_others():
    label, ids = np.arange(10_100) % 5, hashes(10_100)
    assert np.mean(split(label, ids).fold[:10_000] != split(label[:10_000], ids[:10_000]).fold) < 0.02


@pytest.mark.parametrize("seed", range(10))
def test_rows_that_groups_and_copies_connect_share_a_fold(seed):
    random = np.random.default_rng(seed)
    group, row_hash = random.integers(400, size=400), random.integers(600, size=400).astype(np.uint64)
    folds = split(random.integers(4, size=400), group=group, row_hash=row_hash)
    ends = np.tile(np.arange(400), 2), np.concatenate([lowest_of(group), lowest_of(row_hash)])
    component = connected_components(coo_array((np.ones(800), ends), (400, 400)), directed=False)[1]
    assert np.array_equal(folds.unit, lowest_of(component))
    assert np.array_equal(folds.fold, folds.fold[folds.unit])


def test_a_large_group_is_balanced_by_the_other_rows():
    label, group = np.arange(2000) % 2, np.maximum(np.arange(2000), 189)
    assert (counts(label, split(label, group=group).fold) == 100).all()


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("patients", [150, 30_000])
def test_patients_are_spread_nearly_evenly(patients, mixed):
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(patients), random.integers(1, 12, patients))
    label = random.choice(3, len(group), p=[0.7, 0.2, 0.1])
    label = label if mixed else label[group]
    table = counts(label, split(label, group=group).fold)
    assert (np.ptp(table, axis=1) <= np.maximum(11, 0.1 * table.mean(axis=1))).all()


def test_a_class_of_two_patients_is_in_two_folds():
    label, group = np.repeat(np.arange(30), 10), np.repeat(np.arange(60), 5)
    table = counts(label, split(label, group=group).fold)
    assert (np.count_nonzero(table, axis=1) == 2).all()
    assert (table.sum(axis=0) == 30).all()


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ([0, 1, 2], {}, "Every class has a single row"),
        ([0, 0, 1, 1], {"group": [5, 5, 6, 6]}, "each class in a single group.*--group-pattern"),
        ([0, 0, 1, 1], {"row_hash": np.array([5, 5, 6, 6])}, "--no-group-duplicates"),
    ],
)
def test_folds_that_can_only_score_zero_are_refused(label, options, message):
    with pytest.raises(InputError, match=message):
        split(label, **options)


@pytest.mark.parametrize("count", [1, 7, 333, 999])
def test_a_sample_is_in_proportion_and_follows_ids(count):
    random = np.random.default_rng(0)
    label, ids, order = random.geometric(0.3, 1000), hashes(1000), random.permutation(1000)
    rows = sample(label, ids, count, seed=0)
    taken = np.bincount(label[rows], minlength=label.max() + 1)
    assert len(rows) == count and (np.diff(rows) > 0).all()
    assert np.abs(taken - np.bincount(label) * count / 1000).max() < 1
    assert set(order[sample(label[order], ids[order], count, seed=0)]) == set(rows)


def test_a_sample_is_independent_of_the_folds_and_no_larger_than_the_data():
    label, ids = np.arange(10_000) % 4, hashes(10_000)
    assert np.bincount(split(label, ids).fold[sample(label, ids, 1000, seed=0)], minlength=10).min() > 70
    assert np.array_equal(sample(label, ids, 20_000, seed=0), np.arange(10_000))


@pytest.mark.parametrize("seed", range(4))
def test_blocks_of_any_size_give_the_same_folds_and_samples(seed, monkeypatch):
    random, rows = np.random.default_rng(seed), 3000
    label, ids = np.unique(random.geometric(0.5, rows), return_inverse=True)[1], hashes(rows)
    ids[::7] = ids[0]
    group, row_hash = random.integers(10 ** (3 + seed % 2) * 5, size=rows), random.integers(30_000, size=rows)

    def made():
        return *vars(split(label, ids, group, row_hash, 5, seed)).values(), sample(label, ids, 200, seed)

    whole = made()
    monkeypatch.setattr(costs, "PASS_ROWS", 512)
    assert all(map(np.array_equal, made(), whole))


def test_identical_rows_are_found_across_blocks(monkeypatch):
    monkeypatch.setattr(costs, "PASS_ROWS", 128)
    random = np.random.default_rng(0)
    row_hash, label = random.choice(hashes(2000), 1000), random.integers(-1, 2, size=1000)
    ctx, dataset = stored(label, hashes(1000), row_hash=row_hash)
    assert all(map(np.array_equal, identical_rows(ctx, dataset), duplicates(row_hash, label)))
    newer = replace(stored(label[:300], hashes(300), row_hash=hashes(300))[1], key="newer")
    kept = label[np.isin(row_hash, hashes(300))]
    assert surviving(ctx, dataset, newer).tolist() == [np.sum(kept == one) for one in (0, 1, -1)]
    lowest = dict(zip(row_hash[::-1].tolist(), range(999, -1, -1), strict=True))
    assert rows_with(ctx, dataset, hashes(2000)).tolist() == [
        lowest.get(h, -1) for h in hashes(2000).tolist()
    ]


def test_workers_with_small_blocks_write_the_same_files(dr, client, tmp_path, monkeypatch):
    features, label = oracle.blobs(3000, 5)
    features[2000:2100] = features[:100]
    np.save("rows.npy", features)
    np.save("labels.npy", label)
    options = ("--labels", "labels.npy", "--methods", "pca", "--dims", 2, "--queries", 40, "--export", "csv")
    dr("run", "rows.npy", "--out", "whole", *options)
    monkeypatch.setattr(costs, "PASS_ROWS", 1024)
    monkeypatch.setattr(passes, "FEW_ROWS", 0)
    said = dr("run", "rows.npy", "--out", "blocks", *options).output
    assert "shuffle: 3/3 tasks" in said and "look-up: 3/3 tasks" in said
    for file in Path("whole").glob("*.csv"):
        if file.stem not in ("timing", "history"):
            assert file.read_bytes() == Path("blocks", file.name).read_bytes(), file
    assert np.array_equal(
        *(support.group(tmp_path / out, "results")["fold"][:] for out in ("whole", "blocks"))
    )


def test_a_split_keeps_its_groups_and_classes_across_blocks(monkeypatch):
    monkeypatch.setattr(costs, "PASS_ROWS", 64)
    random = np.random.default_rng(0)
    label, names = 2 * random.integers(3, size=1000), random.integers(300, size=1000)
    ctx, dataset = stored(label, hashes(1000), names)
    inside = (random.random(1000) < 0.4) & (np.arange(1000) // 200 != 1)
    arrays.write_array(ctx.out / "split", inside.astype(np.int16), ("row",))
    rows = Part(dataset, 1).write(ctx, ctx.out / "scratch/part", to := ctx.out / "part")
    assert np.array_equal(arrays.read(rows), np.flatnonzero(inside))
    assert np.array_equal(arrays.read(to / "label"), label[inside] // 2)
    assert np.array_equal(arrays.read(to / "group"), lowest_of(names[inside]))
