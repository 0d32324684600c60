from pathlib import Path
from runpy import run_path


def test_the_page_of_causes_is_current():
    script = run_path(str(Path(__file__).parents[2] / ".ci/causes_page.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "run `python .ci/causes_page.py`"
