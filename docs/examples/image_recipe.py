"""The published MNIST recipe, on any folder of IDX files named like MNIST's."""

import argparse
import time
from pathlib import Path

import numpy as np

import hcnn
from hcnn.datasets import load_idx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--seed", type=int, default=398479293)
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--hold-out", type=int, default=0, help="training images that choose the epoch")
parser.add_argument("--upright", action="store_true", help="settings for aligned photos, as in Fashion-MNIST")
parser.add_argument("--checkpoint", type=Path, help="a file that lets a killed run go on")
parser.add_argument("--plot", type=Path, help="an image file for the curves")
args = parser.parse_args()


def load(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (next(args.folder.glob(f"{prefix}-{part}*")) for part in ("images", "labels"))
    return load_idx(images) / np.float32(127.5) - 1, load_idx(labels)


augmenter = hcnn.SpatialAugmenter(
    rot_deg_max=12,
    scale_min=0.9,
    scale_max=1.1,
    shift_max=2,
    shear_x_max=0.15,
    noise_sigma=0.03,
    border_value=-1,
)
shifter = hcnn.SpatialAugmenter(shift_max=1, border_value=-1)
embedder = hcnn.SpatialEmbedder(dim=11, mode="DualPlaneResize", pad_value=-1)


def augment_and_embed(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return embedder.embed_batch(augmenter.apply_batch(images, seed=int(rng.integers(2**63))))


def mirror_shift_and_embed(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each on half of the images. Unlike a warp, neither blurs a texture."""
    mirrored, shifted = rng.random((2, len(images))) < 0.5
    images[mirrored] = images[mirrored, :, ::-1]
    images[shifted] = shifter.apply_batch(images[shifted], seed=int(rng.integers(2**63)))
    return embedder.embed_batch(images)


(images, labels), (test_images, test_labels) = load("train"), load("t10k")
test = embedder.embed_batch(test_images), test_labels
rows = len(images) - args.hold_out
# As published, the test set chooses the epoch, which flatters the score. --hold-out does it properly.
validation = (embedder.embed_batch(images[rows:]), labels[rows:]) if args.hold_out else test

layers = [hcnn.LayerSpec.conv(16)] * 3
settings = {"transform": augment_and_embed, "batch_size": 256, "learning_rate": 1e-3, "weight_decay": 1e-3}
if args.upright:
    layers.append(hcnn.LayerSpec.dropout(0.5))
    settings.update(transform=mirror_shift_and_embed, batch_size=128, learning_rate=2e-3, weight_decay=0.1)

net = hcnn.HCNN.from_layers(layers, dim=11, num_outputs=10, weight_seed=args.seed)
start = time.perf_counter()
history = net.fit(
    images[:rows],
    labels[:rows],
    epochs=args.epochs,
    seed=args.seed,
    validation_data=validation,
    keep_best="accuracy",
    checkpoint=args.checkpoint,
    resume=args.checkpoint is not None,
    **settings,
)
assert history.best_epoch is not None
print(f"wall time {time.perf_counter() - start:.0f} s, processor time {time.process_time():.0f} s")
print(f"validation accuracy at the last epoch: {history['val_accuracy'][-1]:.2f}%")
accuracy = hcnn.evaluate_classification(net, *test).accuracy
print(f"test accuracy at the best epoch, {history.best_epoch + 1}: {accuracy:.2f}%")
if args.plot:
    history.plot().savefig(args.plot)
