from hcnn._arrays import Floats

def augment(
    images: Floats, out: Floats, settings: dict[str, float], seed: int, first: int, num_threads: int
) -> None: ...
