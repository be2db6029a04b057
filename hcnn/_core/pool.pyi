from hcnn._core.layer import ChannelLayer, KernelPair

class Pool(KernelPair):
    def __init__(self, channels: int, dim: int, average: bool) -> None: ...

class Mean(ChannelLayer):
    def __init__(self, channels: int, dim: int) -> None: ...
