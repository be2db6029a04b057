from hcnn._core.layer import ChannelLayer

class Norm(ChannelLayer):
    def __init__(self, channels: int, dim: int, running: bool, slope: float) -> None: ...
