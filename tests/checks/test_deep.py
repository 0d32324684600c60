import os

from cudafix.core.diagnosis.checks.deep import check_deeply


def deep(stack, added_to_import=""):
    with open(stack.site / "torch/__init__.py", "a") as file:
        file.write(added_to_import)
    return check_deeply(stack.snapshot(), {"PATH": os.defpath})


def test_a_stack_that_imports_has_no_finding_and_gains_no_file(stack):
    assert deep(stack) == ()
    assert not list(stack.site.rglob("__pycache__"))


def test_an_error_that_only_importing_shows_is_diagnosed(stack):
    (finding,) = deep(stack, "ctypes.CDLL('libcublas.so.11')")
    assert finding.cause == "cuda-library-missing"
    assert "libcublas.so.11: cannot open" in finding.explanation


def test_a_crash_is_a_finding(stack):
    assert deep(stack, "os._exit(3)")[0].title == "Importing the stack failed: status 3"
