"""The model in plain float64 NumPy, written from its definition. Every kernel is tested against this.

A layer is a function of (spec, weights, x, training) that returns its output and a function for the way
back, which takes the output's gradient and returns the input's and a dict of the weights'.
"""

import numpy as np

from hcnn import Activation, PoolType, TaskType


def pade(z):
    z = np.clip(z, -3, 3)
    return z * (27 + z**2) / (27 + 9 * z**2), ((9 - z**2) / (9 + 3 * z**2)) ** 2


ACTIVATIONS = {
    Activation.NONE: lambda z: (z, np.ones_like(z)),
    Activation.RELU: lambda z: (np.maximum(z, 0), (z > 0) * 1.0),
    Activation.LEAKY_RELU: lambda z: (np.where(z > 0, z, 0.01 * z), np.where(z > 0, 1, 0.01)),
    Activation.TANH: lambda z: (np.tanh(z), 1 - np.tanh(z) ** 2),
    Activation.TANH_PADE: pade,
}


class Reference:
    """`margin` is how close the last pass came to a kink or a tie, relative to the values around it."""

    def __init__(self, net, blob=None, masks=()):
        self.net, self.masks, self.margin = net, masks, np.inf
        self.blob = (net.get_weights() if blob is None else blob).astype(np.float64)
        self.weights, start = {}, 0
        for name, array in net.named_weights().items():
            layer, part = name.split(".")
            self.weights.setdefault(layer, {})[part] = self.blob[start : start + array.size].reshape(
                array.shape
            )
            start += array.size

    def conv(self, spec, w, x, training):
        n = x.shape[-1]
        flips = [np.arange(n) ^ (1 << k) for k in range(n.bit_length() - 1)] + [np.arange(n)]
        # An isotropic kernel is a full one whose neighbour taps are tied.
        tie = np.eye(2)[[0] * (len(flips) - 1) + [1]] if spec.isotropic else np.eye(len(flips))
        kernel = w["kernel"] @ tie.T
        z = sum(kernel[:, :, k] @ x[:, :, flip] for k, flip in enumerate(flips))
        z = z + (w["bias"][:, None] if spec.use_bias else 0)
        norm_back = None
        if spec.use_bn or spec.norm:
            z, norm_back = self.normalise(w, z, own_statistics=training or not spec.use_bn)
        if spec.activation in (Activation.RELU, Activation.LEAKY_RELU):
            self.note_margin(z)
        y, slope = ACTIVATIONS[spec.activation](z)

        def back(dy):
            dz, gradients = norm_back(dy * slope) if norm_back else (dy * slope, {})
            taps = [np.tensordot(dz, x[:, :, flip], ((0, 2), (0, 2))) for flip in flips]
            gradients.update(kernel=np.stack(taps, axis=-1) @ tie, bias=dz.sum((0, 2)))
            return sum((kernel[:, :, k].T @ dz)[:, :, flip] for k, flip in enumerate(flips)), gradients

        return y, back

    def normalise(self, w, z, own_statistics):
        mean, variance = z.mean(-1, keepdims=True), z.var(-1, keepdims=True)
        w["batch_mean"], w["batch_var"] = mean.mean((0, 2)), z.var(-1, ddof=1).mean(0)
        if not own_statistics:
            mean, variance = w["running_mean"][:, None], w["running_var"][:, None]
        deviation, gamma = np.sqrt(variance + 1e-5), w["gamma"][:, None]
        unit = (z - mean) / deviation

        def back(dy):
            centred = dy - dy.mean(-1, keepdims=True) - unit * (dy * unit).mean(-1, keepdims=True)
            return gamma * centred / deviation, {"gamma": (dy * unit).sum((0, 2)), "beta": dy.sum((0, 2))}

        return gamma * unit + w["beta"][:, None], back

    def pool(self, spec, w, x, training):
        half = x.shape[-1] // 2
        near, far = x[..., :half], x[..., ::-1][..., :half]
        share = 0.5
        if spec.pool_type is PoolType.MAX:
            share = (near >= far) * 1.0
            self.note_margin(near - far)

        def back(dy):
            return np.concatenate([dy * share, (dy * (1 - share))[..., ::-1]], axis=-1), {}

        return near * share + far * (1 - share), back

    def dropout(self, spec, w, x, training):
        gain = next(self.unused_masks) / (1 - spec.p) if training else 1
        return x * gain, lambda dy: (dy * gain, {})

    def note_margin(self, distances):
        nonzero = np.abs(distances[distances != 0])
        if nonzero.size:
            self.margin = min(self.margin, nonzero.min() / nonzero.max())

    def features(self, x, training=False):
        x = np.asarray(x, np.float64).reshape(len(x), self.net.input_channels, -1)
        self.backs, self.unused_masks, kinds = [], iter(self.masks), []
        for spec in self.net.layers:
            name = f"{spec.kind}{kinds.count(spec.kind)}"
            x, back = getattr(self, spec.kind)(spec, self.weights.get(name), x, training)
            self.backs.append((name, back))
            kinds.append(spec.kind)
        self.last_shape = x.shape
        return x.mean(-1) if self.net.readout == "mean" else x.reshape(len(x), -1)

    def predict(self, x, training=False):
        self.seen = self.features(x, training)
        return self.seen @ self.weights["readout"]["matrix"].T + self.weights["readout"]["bias"]

    def loss(self, x, y, weights=1.0):
        """`weights` has a factor for each sample."""
        out = self.predict(x, training=True)
        if self.net.task is TaskType.Classification:
            out -= out.max(1, keepdims=True)
            log_p = out - np.log(np.exp(out).sum(1, keepdims=True))
            losses, self.d_out = -log_p[np.arange(len(y)), y], np.exp(log_p) - np.eye(out.shape[1])[y]
        else:
            losses, self.d_out = 0.5 * ((out - y) ** 2).sum(1), out - y
        self.d_out *= np.reshape(weights, (-1, 1)) / len(x)
        return (losses * weights).mean()

    def loss_and_gradients(self, x, y, weights=1.0):
        """The loss, and its gradients in the blob's layout and at the input."""
        loss = self.loss(x, y, weights)
        found = {"readout": {"matrix": self.d_out.T @ self.seen, "bias": self.d_out.sum(0)}}
        dy = (self.d_out @ self.weights["readout"]["matrix"]).reshape(*self.last_shape[:2], -1)
        if self.net.readout == "mean":
            dy = np.broadcast_to(dy / self.last_shape[2], self.last_shape)
        for name, back in reversed(self.backs):
            dy, found[name] = back(dy)
        parts = [
            found[name.split(".")[0]].get(name.split(".")[1], np.zeros(array.shape)).ravel()
            for name, array in self.net.named_weights().items()
        ]
        return loss, np.concatenate(parts), dy.reshape(np.shape(x))


def dropout_mask(seed, step, core_layer, spec, shape):
    """Which values of a (batch, channels, n) array stay. `core_layer` counts the compiled layers before."""

    def splitmix(key, counter):
        bits = key + (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return bits ^ (bits >> np.uint64(31))

    noise = splitmix(splitmix(np.uint64([seed]), np.uint64([step])), np.uint64([core_layer]))
    places = np.arange(shape[0] * shape[1], dtype=np.uint64).reshape(*shape[:2], 1)
    bits = key = (splitmix(noise, places) >> np.uint64(32)).astype(np.uint32)
    if not spec.channels:
        bits = np.arange(shape[2], dtype=np.uint32) * np.uint32(0x9E3779B1) + key
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13) ^ key) * np.uint32(0xC2B2AE35)
    return bits >= int(spec.p * 2**32)
