import ast
import inspect
import sys
from pathlib import Path

import pytest

import livefitd.server.core  # noqa: F401 (imports every kernel)
from livefitd.native.jit import COMPILED_SOURCES, fingerprint


@pytest.mark.parametrize("changed", ["one.py", "folder/plain.py", "folder/deeper/kernel.py"])
def test_any_source_changes_the_fingerprint(tmp_path, changed):
    sources = [tmp_path / "one.py", tmp_path / "folder"]
    (tmp_path / changed).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / changed).write_text("A = 1")
    before = fingerprint(sources)
    (tmp_path / changed).write_text("A = 2")
    assert fingerprint(sources) != before


def is_covered(module):
    return any(Path(module.__file__).is_relative_to(source) for source in COMPILED_SOURCES)


def test_the_fingerprint_covers_every_kernel_and_every_constant_that_it_imports():
    ours = [module for name, module in sys.modules.items() if name.startswith("livefitd.")]
    compiled = [each for each in ours if {"kernel", "entry", "intrinsic"} & vars(each).keys()]
    assert len(compiled) > 20
    for module in compiled:
        assert is_covered(module), module
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("livefit"):
                for value in (getattr(sys.modules[node.module], each.name) for each in node.names):
                    origin = value if inspect.ismodule(value) else sys.modules[node.module]
                    assert callable(value) or is_covered(origin), (module, origin)
