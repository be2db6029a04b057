"""The speed of things around the core: image preparation, `fit` and isotropic convs."""

import dataclasses
from types import ModuleType

import hypercube_cnn
import numpy as np

import hcnn
from bench.report import Row, Tables
from bench.timing import interleave, ratio, timer
from bench.workloads import BATCH_CALLS, LEARNING_RATE, WORKLOADS, Call, Workload, conv

FIT_BATCHES = 4


def run(rounds: int) -> Tables:
    def compare(what: str, ours: Call, against: str, theirs: Call) -> Row:
        seconds = interleave({"ours": timer(ours), "theirs": timer(theirs)}, rounds)
        return {"what": what, "against": against, "speed": ratio(seconds["theirs"], seconds["ours"])}

    rows = [
        compare(
            f"Augment and embed {count:,} images",
            _prepare(hcnn, count, num_threads=1),
            "the peer",
            _prepare(hypercube_cnn, count),
        )
        for count in (256, 4096)
    ]
    image = WORKLOADS["image"]
    net, (x, y) = image.build(hcnn), image.data(FIT_BATCHES * image.batch)
    net.set_train_defaults(hcnn.TrainParams(LEARNING_RATE))
    batches = list(zip(np.split(x, FIT_BATCHES), np.split(y, FIT_BATCHES), strict=True))
    rows.append(
        compare(
            "fit on image",
            lambda: net.fit(x, y, epochs=1, batch_size=image.batch, progress=False),
            "bare train_batch calls",
            lambda: [net.train_batch(*batch) for batch in batches],
        )
    )
    full = Workload(11, [conv(16)], outputs=1, batch=64, regression=True, channels=16)
    isotropic = dataclasses.replace(full, layers=[conv(16, isotropic=True)])
    for call in BATCH_CALLS:
        what = f"{call}, isotropic 16 to 16 at dim 11"
        rows.append(compare(what, isotropic.calls(hcnn)[call], "a full conv", full.calls(hcnn)[call]))
    return {"Features, on one thread": rows}


def _prepare(library: ModuleType, count: int, **threads: int) -> Call:
    """The MNIST recipe's work on images."""
    images = np.random.default_rng(0).uniform(-1, 1, (count, 28, 28)).astype(np.float32)
    augmenter = library.SpatialAugmenter(
        rot_deg_max=12,
        scale_min=0.9,
        scale_max=1.1,
        shift_max=2,
        shear_x_max=0.15,
        noise_sigma=0.03,
        border_value=-1,
        **threads,
    )
    embedder = library.SpatialEmbedder(11, library.SpatialEmbedMode.DualPlaneResize, -1, **threads)
    return lambda: embedder.embed_batch(augmenter.apply_batch(images, seed=1))
