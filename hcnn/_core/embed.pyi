from typing import Any

from hcnn._arrays import Floats

def embed(images: Floats, out: Floats, layout: dict[str, Any], pad: float, num_threads: int) -> None: ...
