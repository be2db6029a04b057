from hcnn._core.layer import ChannelLayer

class Pool(ChannelLayer):
    def __init__(self, channels: int, dim: int, average: bool) -> None: ...

class Mean(ChannelLayer):
    def __init__(self, channels: int, dim: int) -> None: ...
