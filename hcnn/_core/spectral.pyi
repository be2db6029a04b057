from hcnn._core.conv import Conv

class SpectralConv(Conv):
    def __init__(
        self, c_in: int, c_out: int, dim: int, has_bias: bool, slope: float, isotropic: bool
    ) -> None: ...
