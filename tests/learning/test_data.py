import gzip
import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest

from wayside import InputError
from wayside.io.datasets import images
from wayside.learning.workload.datasets import load_dataset
from wayside.learning.workload.settings import ArraySettings, ImageSettings, SplitSettings
from wayside.learning.workload.splits import partition_by_owner, partition_samples

LABELS = np.arange(6000) % 10


def count_samples_by_class(**settings):
    sample_indices, offsets = partition_samples(
        LABELS, 20, SplitSettings(**settings), np.random.default_rng(0)
    )
    assert len(set(sample_indices)) == len(sample_indices) == offsets[-1]
    return np.array(
        [np.bincount(LABELS[rows], minlength=10) for rows in np.split(sample_indices, offsets[1:-1])]
    )


def test_dominant_class_fraction_equals_skew():
    counts = count_samples_by_class(skew=0.7)
    assert (set(counts.sum(axis=1)), set(counts.max(axis=1))) == ({300}, {210})


def test_smaller_dirichlet_parameter_increases_class_imbalance():
    balanced, skewed = (
        count_samples_by_class(dirichlet=alpha).max(axis=0).mean() / 600 for alpha in (100, 0.05)
    )
    assert balanced < 0.1 < 0.5 < skewed


def test_partition_rejects_too_few_samples():
    with pytest.raises(InputError, match="too few"):
        count_samples_by_class(per_vehicle=301)


def test_samples_are_assigned_to_vehicle_matching_owner_name():
    sample_indices, offsets = partition_by_owner(
        np.array(["b", "c", "b"]), ["c", "a", "b"], np.random.default_rng(0)
    )
    assert (sample_indices.tolist(), offsets.tolist()) == ([1, 0, 2], [0, 1, 1, 3])


def test_train_and_test_sets_partition_the_samples():
    dataset = load_dataset(ArraySettings(data={"x": np.arange(50), "y": np.arange(50) % 2}))
    assert len(dataset.test_set) == 10
    assert sorted([*dataset.train_set.features.flat, *dataset.test_set.features.flat]) == list(range(50))


@pytest.mark.parametrize(
    ("arrays", "pattern"),
    [
        ({"x": [1, 2], "y": np.array([{}, {}])}, "cannot be read"),
        ({"x": [1, np.nan], "y": [0, 1]}, "finite"),
        ({"x": [1, 2], "y": [0.5, 1]}, "non-integer"),
        ({"x": [1, 2], "labels": [0, 1]}, "unknown array"),
        ({"x": [1, 2], "y": [0, 1], "x_test": [1, 2]}, "y_test"),
    ],
)
def test_invalid_and_pickled_arrays_are_rejected(tmp_path, arrays, pattern):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=rf"d\.npz.*{pattern}"):
        load_dataset(ArraySettings(path=tmp_path / "d.npz"))


@pytest.fixture
def served_mnist_files(tmp_path, write_file, monkeypatch):
    """Serve a two-image MNIST on loopback, and yield the paths of the served files."""
    pixels, labels = b"\0\0\x08\3" + b"\0\0\0\2" * 3 + bytes(range(8)), b"\0\0\x08\1\0\0\0\2\0\1"
    files = [
        write_file(f"site/{name}", gzip.compress(pixels if "images" in name else labels))
        for name in images.IDX_FILE_NAMES.values()
    ]
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        Thread(target=server.serve_forever).start()
        checksums = " ".join(hashlib.md5(file.read_bytes()).hexdigest() for file in files)
        monkeypatch.setitem(
            images.DOWNLOAD_SOURCES, "mnist", (f"http://127.0.0.1:{server.server_port}/", checksums)
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield files
        server.shutdown()


def test_images_are_downloaded_only_on_request(served_mnist_files, tmp_path):
    with pytest.raises(InputError, match="download = true"):
        load_dataset(ImageSettings(name="mnist", path=tmp_path / "data"))
    dataset = load_dataset(ImageSettings(name="mnist", path=tmp_path / "data", download=True))
    assert dataset.train_set.features.tolist() == [[[[0, 1], [2, 3]]], [[[4, 5], [6, 7]]]]


def test_download_with_checksum_mismatch_is_discarded(served_mnist_files, tmp_path):
    served_mnist_files[0].write_bytes(b"something else")
    with pytest.raises(InputError, match="MD5"):
        load_dataset(ImageSettings(name="mnist", path=tmp_path / "data", download=True))
    assert list((tmp_path / "data").iterdir()) == []


def test_mnist_matches_independent_sums(shared_directory):
    arrays = images.read_images(shared_directory / "data/images/mnist")
    assert (arrays["x"].sum(), arrays["x_test"].sum()) == (1_567_298_545, 264_923_200)
