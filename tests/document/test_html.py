"""report.html of a real run, as Chromium lays it out."""

import html
import json
import re
import shutil
import subprocess
import sys

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.full, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

MARKUP = "\"'></title></code><img src=x><script>document.title=1</script>&amp;"
SLOW_LINE = f"time.sleep(0.3 if step % 10 == 9 else 0.01)  # {MARKUP}"
SCRIPT = f"""
import time
import torch

model = torch.nn.Sequential(torch.nn.Linear(8, 2048), torch.nn.Linear(2048, 2048))
model.add_module("<img src=x>", torch.nn.Sequential(torch.nn.Linear(2048, 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1000):
    {SLOW_LINE}
    model(torch.ones(4, 8)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""

# The report allows no script of its own, so a page around it does the measuring.
PROBE = """<iframe src="report.html" style="width:360px;height:800px;border:0"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const seen = {
    title: page.title,
    text: page.body.innerText,
    first: page.querySelector("h1 + *").className,
    outside: all("script, img, link, [src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    background: getComputedStyle(page.body).backgroundColor,
    bar: all(".bar div").length,
    line: page.querySelector(".plot path").getTotalLength(),
    notes: all(".note").map(box).filter(b => b.width),
    flame: box(page.querySelector(".flame")).width,
  };
  const rows = () => all(".tree .row").filter(row => row.checkVisibility()).map(row => row.innerText.split(/\\s/)[0]);
  seen.levels = [rows()];
  for (const depth of [0, 1]) {
    all(".tree summary")[1 - depth].click();
    seen.levels.push(rows());
  }
  const narrowest = all(".flame a").sort((a, b) => box(a).width - box(b).width)[0];
  seen.before = box(narrowest).width;
  narrowest.focus();
  seen.after = box(narrowest).width;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "<img src=x>.py").write_text(SCRIPT)
    command = ["stepscope", "profile", "--json", "--label", MARKUP, "--", sys.executable, "<img src=x>.py", MARKUP]
    answer = json.loads(subprocess.check_output(command, cwd=folder))
    shutil.copy(f"{answer['run_dir']}/report.html", folder)
    (folder / "probe.html").write_text(PROBE)
    return folder


def look(folder, dark=False):
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={folder}/browser"]
    flags += [f"--blink-settings=preferredColorScheme={0 if dark else 1}"]
    page = subprocess.check_output([CHROMIUM, *flags, (folder / "probe.html").as_uri()], text=True, timeout=120)
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))


@pytest.fixture(scope="module")
def seen(folder):
    return look(folder)


def test_markup_in_label_command_and_source_stays_text(seen):
    assert seen["outside"] == 0
    assert MARKUP in seen["title"]
    assert SLOW_LINE in seen["text"]
    assert "<img src=x>.py:9" in seen["text"]
    assert "'<img src=x>.py'" in seen["text"]


def test_the_verdict_leads_and_the_pictures_fit_a_phone(seen):
    assert seen["first"].startswith("verdict")
    assert seen["overflow"] == 0
    assert seen["bar"] and seen["line"] and seen["notes"]
    for i, a in enumerate(seen["notes"]):
        for b in seen["notes"][:i]:
            assert a["right"] <= b["left"] or b["right"] <= a["left"] or abs(a["top"] - b["top"]) >= a["height"]


def test_a_flame_box_widens_when_chosen(seen):
    assert seen["after"] == pytest.approx(seen["flame"], abs=1)
    assert seen["before"] < seen["after"]


def test_the_module_tree_opens_level_by_level(seen):
    assert seen["levels"] == [["(the", "*", "<img"], ["(the", "*", "<img", "<img"], ["(the"]]


def test_the_page_follows_a_dark_theme(folder, seen):
    light, dark = (sum(map(int, re.findall(r"\d+", s["background"]))) for s in (seen, look(folder, dark=True)))
    assert dark < 150 < 600 < light
