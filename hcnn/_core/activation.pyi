from hcnn._core.layer import ChannelLayer

class Tanh(ChannelLayer):
    def __init__(self, channels: int, dim: int, pade: bool) -> None: ...
