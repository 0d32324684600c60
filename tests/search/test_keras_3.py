import pytest

MESSAGE = "Your Keras is Keras 3, but this is not yet supported in Transformers."


@pytest.mark.parametrize(
    "program, risk, line",
    [
        ("from transformers import Trainer", "safe", "export USE_TF=0"),
        ("from transformers import TFBertModel", "unsafe", "export USE_TF=1"),
    ],
)
def test_the_backend_that_the_program_uses_is_kept(project, program, risk, line):
    project.install("transformers 4.57.6", f"raise ValueError({MESSAGE!r})")
    project.install("tensorflow-cpu 2.21.0")
    project.install("torch 2.14.1")
    _, report = project.run(program, "--dry-run", "--search-budget", "0")
    fix = report["findings"][0]["fixes"][0]
    assert (fix["id"], fix["risk"], fix["steps"][-1]["shell"]) == ("choose-backend", risk, [line])
    assert [change["name"] for change in fix["changes"]] == ["tf-keras"] * (risk == "unsafe")
