"""The block, the cell magic and `attach`, in a real Jupyter kernel."""

import json
import sys
from pathlib import Path

import pytest
from support import PRELUDE, ask, script, started, wait_until

pytestmark = pytest.mark.full

SET_UP = f"""{PRELUDE}
import gc, json, stepscope
%load_ext stepscope
optimizer, loader = sgd(), DataLoader(data, 32)
"""
HELPER = "def tidy():\n    gc.collect()  # <b>earlier</b>"
CELLS = {
    "set up": SET_UP,
    "helper": HELPER,
    "block": "with stepscope.profile() as run:\n    for x, y in loader:\n        learn(optimizer, x, y), tidy()",
    "magic": "%%stepscope second\n\nfor x, y in loader:\n"
    "    last = learn(optimizer, x, y)\n    time.sleep(0.02)\n6 * 7",
    "raises": "%%stepscope third\nfor x, y in loader:\n    learn(optimizer, x, y)\n{}['lr']",
    "misused": "%%stepscope --steps 5\npass",
    "results": "print(json.dumps([run.result, second.result, third.result, last.item()]))",
}


@pytest.fixture(autouse=True)
def own_profile(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))


def test_reports_are_shown_in_place_with_cell_and_source():
    import nbclient
    import nbformat.v4 as cells

    notebook = cells.new_notebook(cells=[cells.new_code_cell(cell) for cell in CELLS.values()])
    nbclient.execute(notebook, allow_errors=True)
    outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}
    assert {name: [output.output_type for output in shown] for name, shown in outputs.items()} == {
        "set up": [],
        "helper": [],
        "block": ["display_data"],
        "magic": ["display_data", "execute_result"],
        "raises": ["display_data", "error"],
        "misused": ["stream"],
        "results": ["stream"],
    }
    assert "In[2]:2" in outputs["block"][0].data["text/html"] and "<b>" not in outputs["block"][0].data["text/html"]
    assert outputs["magic"][1].data["text/plain"] == "42" and outputs["raises"][1].ename == "KeyError"
    block, magic, raised, loss = json.loads(outputs["results"][0].text)
    places = [result["findings"][0]["where"][0] for result in (block, magic)]
    assert [(place["file"], place["line"], place["source"]) for place in places] == [
        ("In[2]", 2, "gc.collect()  # <b>earlier</b>"),
        ("In[4]", 5, "time.sleep(0.02)"),
    ]
    assert [result["steps"]["total"] for result in (block, magic, raised)] == [20] * 3
    assert magic["loss"]["last"] == pytest.approx(loss)


def test_attach_names_the_cell_that_a_kernel_is_stuck_in():
    sources = ["import time\ndef pause():\n    open('there', 'w').close()\n    time.sleep(600)", "pause()"]
    script(f"""
        import nbclient, nbformat.v4 as cells
        nbclient.execute(cells.new_notebook(cells=[cells.new_code_cell(cell) for cell in {sources!r}]))
    """)
    with started([sys.executable, "train.py"], 0) as job:
        wait_until(Path("there").exists)
        kernel = next(process for process in ask("attach", job.pid)["processes"] if process["pid"] != job.pid)
        place = ask("attach", kernel["pid"], "--seconds", 1)["findings"][0]["where"][0]
    assert (place["file"], place["line"], place["source"]) == ("In[1]", 4, "time.sleep(600)")
