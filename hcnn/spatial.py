"""Images on a cube: `SpatialAugmenter` distorts them, and `SpatialEmbedder` lays them on the vertices."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcnn import _settings
from hcnn._architecture import LARGEST_DIM
from hcnn._arrays import Floats, Source, finite_floats, real_array
from hcnn._core.augment import augment
from hcnn._core.embed import embed
from hcnn._enums import Numbered
from hcnn._errors import InputError

__all__ = ["SpatialAugmenter", "SpatialEmbedMode", "SpatialEmbedPlan", "SpatialEmbedder"]

_LONGEST_SIDE = 2**23  # The kernels hold pixel coordinates in float32.
_MOST_PIXELS = 2**30  # And pixel offsets in int32.
_VALUE_LIMIT = 1e18  # Below this, no kernel overflows float32, even where it squares a difference.
_LARGEST_SHEAR_PRODUCT = 0.95  # At 1 the two shears flatten the image into a line.
_ELASTIC_SIGMAS = (0.25, 32)


class SpatialEmbedMode(Numbered):
    """What an embedder puts on the first vertices. The rest hold its `pad_value`."""

    PadLow = 0
    """The image."""
    PadLowCenter = 1
    """The image, then the largest centre crop that fits."""
    ResizeToFit = 2
    """The image, resized to a square."""
    DualPlaneResize = 3
    """The image, resized to a square, then that square's edge strength from -1 to 1."""


_RESIZED_PLANES = {SpatialEmbedMode.ResizeToFit: 1, SpatialEmbedMode.DualPlaneResize: 2}


@dataclasses.dataclass(frozen=True)
class SpatialEmbedPlan:
    """The layout for one size of image. Fields that the mode does not use are 0."""

    dim: int
    N: int
    mode: SpatialEmbedMode
    height_in: int
    width_in: int
    pattern_length: int
    """The number of vertices before the padding."""
    plane_side: int = 0
    crop_h: int = 0
    crop_w: int = 0
    crop_row0: int = 0
    crop_col0: int = 0


class _Configured:
    """Its whole state is its constructor's arguments, as plain values: pickles rely on that."""

    _arguments: dict[str, Any]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({arguments})"


class SpatialEmbedder(_Configured):
    """Turns single-channel images into rows of `N = 2**dim` values, planes row-major.

    Args:
        dim: The cube's dimension, from 1 to 30.
        mode: A `SpatialEmbedMode` or its name.
        pad_value: Fills unused vertices, and is what resizing reads outside the image.
            Make it the images' background.
        plane_side: The side of a resized plane; 0 is the largest that fits. Only resizing modes use it.
        num_threads: Threads in all; 0 is automatic. The result does not depend on it.
    """

    def __init__(
        self,
        dim: int = 10,
        mode: SpatialEmbedMode | str = SpatialEmbedMode.PadLow,
        pad_value: float = 0.0,
        plane_side: int = 0,
        *,
        num_threads: int = 0,
    ) -> None:
        self._arguments = {
            "dim": _settings.integer("dim", dim, 1, LARGEST_DIM),
            "mode": _settings.choice("mode", mode, SpatialEmbedMode).name,
            "pad_value": _pixel_value("pad_value", pad_value),
            "plane_side": _settings.integer("plane_side", plane_side, 0),
            "num_threads": _settings.threads(num_threads),
        }
        planes = _RESIZED_PLANES.get(self.mode, 0)
        if planes * self.plane_side**2 > self.N:
            raise InputError(
                f"plane_side must be at most {math.isqrt(self.N // planes)} for {self.mode.name} "
                f"at dim {self.dim}, not {self.plane_side}"
            )

    @property
    def dim(self) -> int:
        return int(self._arguments["dim"])

    @property
    def N(self) -> int:
        """The length of an embedded image: `2**dim`."""
        return 1 << self.dim

    @property
    def capacity(self) -> int:
        """The same as `N`."""
        return self.N

    @property
    def mode(self) -> SpatialEmbedMode:
        return SpatialEmbedMode[self._arguments["mode"]]

    @property
    def pad_value(self) -> float:
        """The padding as it appears in the output, which is float32."""
        return float(np.float32(self._arguments["pad_value"]))

    @property
    def plane_side(self) -> int:
        """The side that was asked for. `plan` gives the side in use."""
        return int(self._arguments["plane_side"])

    @staticmethod
    def max_square_side(N: int) -> int:
        """The side of the largest square that fits in `N` values."""
        return math.isqrt(max(0, _settings.integer("N", N, -_settings.INT32_MAX)))

    @staticmethod
    def max_dual_plane_side(N: int) -> int:
        """The side of the largest square that fits twice in `N` values."""
        return math.isqrt(max(0, _settings.integer("N", N, -_settings.INT32_MAX)) // 2)

    def plan(self, height: int, width: int) -> SpatialEmbedPlan:
        """The layout for images of this size. It is an error if they do not fit."""
        height = _settings.integer("height", height, 1, _LONGEST_SIDE)
        width = _settings.integer("width", width, 1, _LONGEST_SIDE)
        layout = functools.partial(SpatialEmbedPlan, self.dim, self.N, self.mode, height, width)
        if planes := _RESIZED_PLANES.get(self.mode):
            side = self.plane_side or math.isqrt(self.N // planes)
            return layout(pattern_length=planes * side**2, plane_side=side)

        pixels = height * width
        if pixels > self.N:
            raise InputError(
                f"a {height}x{width} image has {pixels} pixels, but dim {self.dim} has {self.N} vertices: "
                f"use dim {(pixels - 1).bit_length()}, or the mode ResizeToFit or DualPlaneResize"
            )
        if self.mode is SpatialEmbedMode.PadLow or pixels == self.N:
            return layout(pattern_length=pixels)
        rows, columns = _largest_crop(height, width, self.N - pixels)
        return layout(
            pattern_length=pixels + rows * columns,
            crop_h=rows,
            crop_w=columns,
            crop_row0=(height - rows) // 2,
            crop_col0=(width - columns) // 2,
        )

    def embed(self, image: ArrayLike) -> Floats:
        """One `(height, width)` image as `(N,)` float32."""
        return self._embed(_Images("image", image, allow_batch=False)).squeeze(0)

    def embed_batch(self, images: ArrayLike) -> Floats:
        """`(batch, height, width)` images as `(batch, N)` float32. A single image is a batch of one."""
        return self._embed(_Images("images", images, allow_batch=True))

    def _embed(self, images: "_Images") -> Floats:
        layout = vars(self.plan(*images.size))
        pad, threads = self.pad_value, self._arguments["num_threads"]
        return images.map(lambda piece, out, _: embed(piece, out, layout, pad, threads), (self.N,))


class SpatialAugmenter(_Configured):
    """Distorts single-channel images at random, before they are embedded. The defaults change nothing.

    Each image gets a scale, two shears, a rotation and a shift, drawn uniformly within the limits and
    applied in that order about its centre. An elastic warp follows, and then noise.

    Args:
        rot_deg_max: The largest rotation either way, in degrees.
        scale_min, scale_max: The range of the zoom; above 1 enlarges.
        shift_max: The largest shift along each axis, in whole pixels.
        shear_x_max, shear_y_max: The largest shears. Their product must be below 0.95.
        elastic_alpha: The elastic warp's largest displacement along an axis, in pixels; 0 is off.
        elastic_sigma: The width of the blur that smooths the displacements, from 0.25 to 32 pixels.
        noise_sigma: The standard deviation of Gaussian noise; 0 is off.
        value_min, value_max: Noisy values are clipped to this range. Without noise, nothing is clipped.
        border_value: What the warps read outside the image.
        enabled: With False, images are only copied.
        num_threads: Threads in all; 0 is automatic. The result does not depend on it.
    """

    def __init__(
        self,
        *,
        rot_deg_max: float = 0.0,
        scale_min: float = 1.0,
        scale_max: float = 1.0,
        shift_max: int = 0,
        shear_x_max: float = 0.0,
        shear_y_max: float = 0.0,
        elastic_alpha: float = 0.0,
        elastic_sigma: float = 0.0,
        noise_sigma: float = 0.0,
        value_min: float = -1.0,
        value_max: float = 1.0,
        border_value: float = 0.0,
        enabled: bool = True,
        num_threads: int = 0,
    ) -> None:
        # A limit that holds either way means the same with a minus sign.
        self._arguments = {
            "rot_deg_max": abs(_settings.real("rot_deg_max", rot_deg_max)),
            "scale_min": _settings.real("scale_min", scale_min, 0),
            "scale_max": _settings.real("scale_max", scale_max, 0),
            "shift_max": abs(_settings.integer("shift_max", shift_max, -_settings.INT32_MAX)),
            "shear_x_max": abs(_settings.real("shear_x_max", shear_x_max)),
            "shear_y_max": abs(_settings.real("shear_y_max", shear_y_max)),
            "elastic_alpha": _settings.real("elastic_alpha", elastic_alpha, 0),
            "elastic_sigma": _settings.real("elastic_sigma", elastic_sigma),
            "noise_sigma": _settings.real("noise_sigma", noise_sigma, 0, below=_VALUE_LIMIT),
            "value_min": _clip_limit("value_min", value_min, -math.inf),
            "value_max": _clip_limit("value_max", value_max, math.inf),
            "border_value": _pixel_value("border_value", border_value),
            "enabled": _settings.flag("enabled", enabled),
            "num_threads": _settings.threads(num_threads),
        }
        if scale_min == scale_max == 0:
            raise InputError("scale_min and scale_max are both 0: a scale of 1 keeps the size")
        if abs(shear_x_max * shear_y_max) >= _LARGEST_SHEAR_PRODUCT:
            raise InputError(
                f"shear_x_max times shear_y_max must be below {_LARGEST_SHEAR_PRODUCT}, "
                f"not {abs(shear_x_max * shear_y_max):g}"
            )
        narrowest, widest = _ELASTIC_SIGMAS
        if elastic_alpha > 0 and not narrowest <= elastic_sigma <= widest:
            raise InputError(
                f"elastic_sigma must be from {narrowest} to {widest} when elastic_alpha is set, "
                f"not {elastic_sigma}"
            )
        if value_min > value_max:
            raise InputError(f"value_min, {value_min}, must not be above value_max, {value_max}")

    def apply(self, image: ArrayLike, *, seed: int = 0) -> Floats:
        """A distorted float32 copy of one `(height, width)` image. The seed fixes the result."""
        return self._apply(_Images("image", image, allow_batch=False), seed).squeeze(0)

    def apply_batch(self, images: ArrayLike, *, seed: int = 0) -> Floats:
        """Distorted float32 copies of `(batch, height, width)` images. A single image is a batch of one.

        An image's distortion depends only on the seed and its place in the batch.
        """
        return self._apply(_Images("images", images, allow_batch=True), seed)

    def _apply(self, images: "_Images", seed: int) -> Floats:
        seed = _settings.seed("seed", seed)
        settings, threads = self._arguments, self._arguments["num_threads"]
        if not settings["enabled"]:
            return images.map(lambda piece, out, _: np.copyto(out, piece), images.size)
        return images.map(
            lambda piece, out, first: augment(piece, out, settings, seed, first, threads), images.size
        )


class _Images:
    """An argument that holds one image or a batch, seen as a batch."""

    def __init__(self, name: str, data: ArrayLike, *, allow_batch: bool) -> None:
        array = real_array(name, data)
        if array.ndim != 2 and not (allow_batch and array.ndim == 3):
            shapes = "(batch, height, width) or (height, width)" if allow_batch else "(height, width)"
            raise InputError(f"{name} must have the shape {shapes}, not {array.shape}")
        self.size = (
            _settings.integer(f"the height of {name}", array.shape[-2], 1, _LONGEST_SIDE),
            _settings.integer(f"the width of {name}", array.shape[-1], 1, _LONGEST_SIDE),
        )
        if math.prod(self.size) > _MOST_PIXELS:
            raise InputError(f"{name} must have at most {_MOST_PIXELS} pixels an image, not {array.shape}")
        self._name = name
        self._is_batch = array.ndim == 3
        self._batch: NDArray[Any] = array if self._is_batch else array[np.newaxis]

    def map(self, kernel: Callable[[Floats, Floats, int], None], shape: tuple[int, ...]) -> Floats:
        """A result of `shape` for each image, from `kernel(piece, its results, its first image's place)`."""
        source = Source(self._name, self._batch)
        results = np.empty((len(self._batch), *shape), np.float32)
        for rows in source.pieces():
            piece = source.read(rows)
            if not _within_limit(piece):
                self._refuse(next(i for i, image in enumerate(piece, rows.start) if not _within_limit(image)))
            kernel(piece, results[rows], rows.start)
        return results

    def _refuse(self, index: int) -> NoReturn:
        name = f"{self._name}[{index}]" if self._is_batch else self._name
        largest = np.abs(finite_floats(name, self._batch[index])).max()
        raise InputError(f"{name} has a value of size {largest:g}, but the limit is {_VALUE_LIMIT:g}")


def _within_limit(values: Floats) -> bool:
    """False for NaN too."""
    return bool(values.min() >= -_VALUE_LIMIT and values.max() <= _VALUE_LIMIT)


def _largest_crop(height: int, width: int, room: int) -> tuple[int, int]:
    """The rows and columns of the largest crop within `room` pixels: on a tie the squarest, then widest."""
    crops = ((rows, min(width, room // rows)) for rows in range(1, min(height, room) + 1))
    return max(crops, key=lambda crop: (crop[0] * crop[1], -abs(crop[0] - crop[1]), crop[1]))


def _pixel_value(name: str, value: Any) -> float:
    return _settings.real(name, value, -_VALUE_LIMIT, below=_VALUE_LIMIT)


def _clip_limit(name: str, value: Any, unlimited: float) -> float:
    is_unlimited = isinstance(value, float | np.floating) and value == unlimited
    return unlimited if is_unlimited else _settings.real(name, value)
