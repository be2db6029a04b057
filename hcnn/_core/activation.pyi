from hcnn._core.layer import KernelPair

class Tanh(KernelPair):
    def __init__(self, channels: int, dim: int, pade: bool) -> None: ...
