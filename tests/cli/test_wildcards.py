from dactylo.cli.terminal import expand_wildcards


def test_patterns_of_files_are_expanded_in_order_and_texts_stay_as_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "home")
    for name in "b.mp4", "a1.mp4", "a[1].mp4", "whys":
        (tmp_path / name).touch()
    assert expand_wildcards(["--json", "*.mp4"]) == ["--json", "a1.mp4", "a[1].mp4", "b.mp4"]
    assert expand_wildcards(["a[1].mp4", "*.mov", "~/m"]) == ["a[1].mp4", "*.mov", "home/m"]
    typed = ["--text", "why?", "--text", "$HOME", "--multi-label", "*", "--delimiter", "~"]
    assert expand_wildcards(typed) == typed
