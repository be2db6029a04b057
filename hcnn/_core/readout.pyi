from hcnn._core.layer import Layer

class Readout(Layer):
    def __init__(self, features: int, outputs: int) -> None: ...
