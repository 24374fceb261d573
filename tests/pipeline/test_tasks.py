import re
from pathlib import Path

import gclfast
from gclfast.__main__ import main
from gclfast.scores.nodes import TASKS

GUIDE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_guides_new_score_reaches_the_json_the_terminal_and_the_report(
    command, monkeypatch, capsys
):
    section = GUIDE.read_text().partition("### A score")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    monkeypatch.setitem(TASKS, "neighbors", names["Neighbors"])
    words = ["train", "--dataset", "karate", "--epochs", "2", "--runs", "2"]

    metrics = command(*words, "--out", "run")
    task = names["Neighbors"](None, None, None)
    task.prepare(graph := gclfast.load_dataset("karate"), 0)
    embeddings = gclfast.NodeEmbedder.load("run").transform(graph).numpy()
    assert metrics["linked"]["runs"][0] == task.score(embeddings)[0].value
    assert metrics["linked_baselines"].keys() == {"untrained"}
    page = Path("run/report.html").read_text()
    assert "<h2>Neighbours</h2>" in page
    assert f"{metrics['linked']['mean']:.1f}%" in page

    assert main(words) == 0
    assert re.search(
        rf"nearest is linked +{metrics['linked']['mean']:.1f}%", capsys.readouterr().out
    )
