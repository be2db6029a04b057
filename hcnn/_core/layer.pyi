class Layer:
    c_in: int
    n_in: int
    c_out: int
    n_out: int
    weight_count: int
    work: float
    @property
    def strategy(self) -> str: ...

class ChannelLayer(Layer): ...
class KernelPair(ChannelLayer): ...
