import numpy as np
import pytest

from dr_dask.core.audit import repeats


def are_copies(table):
    sample = np.random.default_rng(0).permutation(table)[: repeats.SAMPLE]
    return repeats.are_copies(len(table), len(np.unique(table, axis=0)), sample)


@pytest.mark.parametrize(
    ("rows", "columns", "decimals", "times"),
    [(100, 5, 6, 4), (10, 4, 6, 50), (300, 4, 1, 2), (20_000, 2, 6, 2)],
)
def test_repeated_measurements_are_copies(rows, columns, decimals, times):
    table = np.random.default_rng(0).normal(size=(rows, columns)).round(decimals)
    assert are_copies(table.repeat(times, axis=0))


@pytest.mark.parametrize(
    ("rows", "columns", "values"), [(60, 3, 2), (400, 4, 5), (2000, 10, 2), (30_000, 6, 5)]
)
def test_answers_on_a_scale_repeat_by_chance(rows, columns, values):
    assert not are_copies(np.random.default_rng(0).integers(values, size=(rows, columns)))


def test_answers_on_a_scale_are_copies_where_they_repeat_beyond_chance():
    assert are_copies(np.random.default_rng(0).integers(5, size=(200, 6)).repeat(3, axis=0))


def test_categories_spread_over_columns_repeat_by_chance():
    assert not are_copies(np.eye(3)[np.random.default_rng(0).integers(3, size=(500, 4))].reshape(500, -1))


def test_real_patients_described_by_a_few_values_repeat_by_chance(shared):
    oesophageal = np.loadtxt(shared / "oesophageal" / "tuyns.csv", delimiter=",", skiprows=1)[:, 1:]
    thyroid = np.loadtxt(shared / "thyroid" / "thyroid.dat", delimiter=",", comments="@")[:, :-1]
    age_and_tobacco, age_and_history = oesophageal[:, :5], thyroid[:, :16]
    assert not are_copies(age_and_tobacco)
    assert not are_copies(age_and_history)
    assert are_copies(oesophageal.repeat(2, axis=0))
    assert are_copies(thyroid.repeat(2, axis=0))
