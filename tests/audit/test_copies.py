import numpy as np
import pytest
from PIL import Image
from sklearn.decomposition import PCA

from dr_dask.core.audit import alignment, copies, miniatures, signatures
from dr_dask.core.neighbors.index import Index
from tests.audit.pictures import CHANGES, fashion, resaved, stored


def sets_of(pictures, label=None, rows=None):
    small = miniatures.shrink(pictures)
    signed = signatures.sign(small, signatures.fit(small[:: 1 + len(small) // signatures.SAMPLE]))
    index = Index(signed)
    found = copies.find(
        np.arange(len(small)) if rows is None else rows,
        lambda rows, k: index.search(signed[rows], k),
        lambda pairs, crowding: alignment.mismatch(small, pairs, crowding),
    )
    return firsts(found, np.full(len(small), -1) if label is None else label)


def firsts(found, label):
    sizes = np.bincount(label + 1)[label + 1]
    first, sets = np.arange(len(label)), copies.sets(found, sizes.take, len(label))
    first[sets.row] = sets.first
    assert (first[sets.partner] == sets.first).all() and (sets.partner != sets.row).all()
    return first


def nearest_outside(points, first):
    points = (points - points.mean(axis=0)).astype(np.float32)
    return np.where(
        first[:, None] == first, np.inf, np.vecdot(points, points) - 2 * points @ points.T
    ).argmin(1)


def triples(images, change, **form):
    rng = np.random.default_rng(0)
    return stored([copy for one in images for copy in (one, change(one, rng), change(one, rng))], **form)


def share_joined(first):
    return np.mean(first.reshape(-1, 3) == first[::3, None], axis=1).astype(int).mean()


@pytest.fixture(scope="module")
def garments():
    images, labels = fashion()
    return [Image.fromarray(image) for image in images[:3000]], labels[:3000]


@pytest.fixture(scope="module")
def photographs(shared):
    return [Image.open(path).convert("RGB").reduce(3) for path in sorted((shared / "photos").glob("*/*.jpg"))]


@pytest.mark.parametrize("change", CHANGES)
def test_copies_of_garments_are_joined(garments, change):
    first = sets_of(triples(garments[0][:200], change))
    assert share_joined(first) >= 0.95
    assert len(np.unique(first)) >= 190


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_copies_of_photographs_are_joined_at_any_size(photographs, change):
    first = sets_of(triples(photographs, change, size=(64, 48), mode="RGB"))
    assert share_joined(first) >= 0.95
    assert np.bincount(first).max() == 3


def test_many_copies_are_found_from_one_scored_row(garments):
    rng, images = np.random.default_rng(0), garments[0]
    first = sets_of(stored(images[:500] + [resaved(images[7], rng) for _ in range(30)]), rows=np.array([7]))
    assert np.flatnonzero(first == 7).tolist() == [7, *range(500, 530)]


def test_crowded_pairs_are_all_aligned_where_a_sample_of_them_are_copies(garments, monkeypatch):
    monkeypatch.setattr(copies, "SPOT_CHECKS", 30)
    first = sets_of(
        stored(garments[0][:30]).repeat(12, axis=0) + np.random.default_rng(0).normal(0, 2, (360, 32, 32))
    )
    assert first.tolist() == np.arange(0, 360, 12).repeat(12).tolist()


@pytest.mark.slow
def test_clean_garments_keep_their_accuracy(garments):
    pictures, label = stored(garments[0]), garments[1]
    first, points = sets_of(pictures, label), pictures.reshape(len(pictures), -1)
    plain, grouped = (np.mean(label[nearest_outside(points, f)] == label) for f in (np.arange(3000), first))
    assert np.mean(first != np.arange(3000)) < 0.015
    assert abs(plain - grouped) < 0.002


@pytest.mark.slow
def test_poses_on_a_turntable_are_not_one_set(shared):
    with np.load(shared / "coil-100" / "coil-100_32x32.npz") as coil:
        pictures, label = coil["images"], np.unique(coil["labels"], return_inverse=True)[1]
    first = sets_of(pictures, label)
    points = PCA(30, random_state=0).fit_transform(pictures.reshape(len(pictures), -1).astype(np.float32))
    assert np.bincount(first).max() <= 36
    assert np.mean(label[nearest_outside(points, first)] == label) > 0.99


def chain(length, mismatch, lookalikes=()):
    pairs = np.column_stack([np.arange(length - 1), np.arange(1, length)])
    return copies.Copies(pairs, np.full(length - 1, mismatch), np.array(lookalikes, int).reshape(-1, 2))


@pytest.mark.parametrize(
    ("found", "largest"),
    [
        (chain(20, 0.01), 20),
        (chain(20, 0.01, lookalikes=[19, 20]), 1),
        (chain(20, 0.001, lookalikes=[19, 20]), 5),
        (chain(5, 0.01, lookalikes=[4, 5]), 5),
        (chain(100, 0.01), 1),
    ],
)
def test_a_chain_is_cut_where_it_trails_off_or_swallows_its_class(found, largest):
    assert np.bincount(firsts(found, np.arange(1000) // 100)).max() == largest


def test_results_do_not_depend_on_the_blocks(garments):
    small = triples(garments[0][:70], CHANGES[-1])
    basis, pairs = signatures.fit(small), np.column_stack([np.arange(209), np.arange(1, 210)])
    signed = np.concatenate([signatures.sign(block, basis) for block in np.split(small, [1, 8, 99])])
    assert np.array_equal(signed, signatures.sign(small, basis))
    singly = [alignment.mismatch(small[pair], np.array([[0, 1]]), np.ones(1))[0] for pair in pairs]
    assert np.array_equal(singly, alignment.mismatch(small, pairs, np.ones(209)))
    assert 100 < np.isfinite(singly).sum() <= 140


@pytest.mark.parametrize("shape", [(1, 32, 32), (2, 1, 1), (9, 5, 70, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_blank_pictures_are_no_near_copies(shape, dtype):
    assert sets_of(np.full(shape, 7, dtype)).tolist() == list(range(shape[0]))
