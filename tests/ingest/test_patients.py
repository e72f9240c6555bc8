"""The cache lets a rerun group DICOM files by patient, and lets nobody test a patient's id."""

import numpy as np
import pytest

from dr_dask.stages.ingest import packs
from dr_dask.store.location import Location
from tests.ingest.making import noise, write_folder

pydicom = pytest.importorskip("pydicom")


def scan(folder, number, patient):
    file = pydicom.Dataset()
    file.SOPClassUID, file.PatientID = pydicom.uid.CTImageStorage, patient
    file.set_pixel_data(noise(str(number)).astype(np.uint16) * 9, "MONOCHROME2", 12)
    folder.mkdir(exist_ok=True)
    file.save_as(folder / f"{number}.dcm", enforce_file_format=True)


def digests(out):
    found = (packs.read_index(Location.of(pack))[0]["patient"] for pack in out.glob("cache/packs/*/*"))
    return set(np.concatenate(list(found)).tolist()) - {0}


def test_digests_depend_on_a_secret_outside_the_folder(ingest, tmp_path, monkeypatch):
    scans = tmp_path / "scans"
    for number, patient in enumerate("ABA"):
        scan(scans, number, patient)
    first = digests(ingest(scans).out)
    assert len(first) == 2 and not first & digests(ingest(scans, out="other").out)

    scan(scans, 3, "B")
    grown = ingest(scans)
    assert grown.arrays["group"].tolist() == [0, 1, 0, 1] and grown.counts["decoded"] == 1

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-user"))
    scan(scans, 4, "A")
    elsewhere = ingest(scans)
    assert elsewhere.arrays["group"].tolist() == [0, 1, 0, 1, 0]
    assert len(digests(elsewhere.out) - first) == 2
    assert ingest(scans).counts["decoded"] == 0


def test_packs_with_plain_digests_are_removed_at_once(ingest, photos):
    out = ingest(photos).out
    old = write_folder(out / f"cache/packs/{'a' * 20}-{'b' * 16}", {"0.pack": b"digests"})
    write_folder(photos, {f"cat/{number}.png": b"" for number in range(3)})
    ingest(photos, status=1)
    assert not old.exists()
