from pathlib import Path

from wayword import demo


def test_on_random_logs_the_token_beats_cloning_and_the_explorer(cli, tmp_path, monkeypatch):
    navigation = demo.run_navigation_demo(tmp_path, 250)
    monkeypatch.setattr(demo, "run_navigation_demo", lambda out, updates: navigation)
    result = cli("demo", "--out", tmp_path, "--updates", 250, "--steps", 2048)
    assert result.code == 0
    success = {name: scores["beacon"]["sr"] for name, scores in navigation.scores.items()}
    assert success["sparse"] > max(success["bc"], success["explorer"]) + 15
    assert f"{success['sparse']:.1f}" in result.out
    assert (
        navigation.scores["stitch"]["self-stop"]["sr"]
        > 2 * navigation.scores["sparse"]["self-stop"]["sr"]
    )
    assert len(navigation.pictures) == 3
    assert all(str(picture) in result.out and picture.is_file() for picture in navigation.pictures)
    assert "FAIL: maximising this reward" in result.out
    shown = result.out.partition("Pictures:")[2].partition("The report:")[0].split()
    assert all(Path(picture).is_file() for picture in shown)
    assert [Path(picture).name for picture in shown].count("heatmap.png") == 2
    page = Path(result.out.split()[-1]).read_text("utf-8")
    assert all(words in page for words in ('class="viewer"', "rule3, repeat", "Fault (cycle)"))
    assert page.count("data:image/gif") >= 3
