"""These run with or without the extras installed."""

from nets import run_python


def test_importing_hcnn_imports_no_engine():
    code = "import sys, hcnn; print(*sorted({'torch', 'onnx', 'onnxruntime'} & set(sys.modules)))"
    assert run_python(code).stdout.split() == []


def test_a_missing_engine_names_its_extra():
    code = """
        import importlib, sys
        for extra in "torch", "onnx":
            sys.modules[extra] = None
            try:
                importlib.import_module(f"hcnn.{extra}")
            except ModuleNotFoundError as error:
                print(error)
    """
    hints = [line.rpartition(": ")[2] for line in run_python(code).stdout.splitlines()]
    assert hints == ["pip install 'hcnn[torch]'", "pip install 'hcnn[onnx]'"]
