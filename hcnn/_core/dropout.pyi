from hcnn._core.layer import ChannelLayer

class Dropout(ChannelLayer):
    def __init__(self, channels: int, dim: int, probability: float, whole_channels: bool) -> None: ...
