"""fastText's lines, and folders of texts."""

import pytest

from dactylo import DactyloError
from tests.tables.helpers import opened, table_of


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t.train", "t.json", "t"])
def test_fasttext_s_labels_are_taken_out_of_the_text(tmp_path, name):
    content = "__label__fruit __label__red an apple, ripe\n\na saw __label__tool\nno label\n"
    assert list(table_of(tmp_path / name, content, lines=True).rows()) == [
        [["fruit", "red"], "an apple, ripe"],
        [["tool"], "a saw"],
        [[], "no label"],
    ]


def test_one_label_a_line_is_no_list_and_a_csv_file_stays_one(tmp_path):
    assert opened(tmp_path / "t", "__label__a\thi\n") == (["label", "text"], [["a", "hi"]])
    rows = opened(tmp_path / "t", "__label__a,hi ho\n__label__a,ho hi\n")[1]
    assert rows == [["__label__a", "hi ho"], ["__label__a", "ho hi"]]
    rows = opened(tmp_path / "t", "1\t__label__a\thi\n2\t__label__a\tho\n")[1]
    assert rows == [["1", "__label__a", "hi"], ["2", "__label__a", "ho"]]


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(f"é in\r\n{name}\n".encode())
    return root


def test_a_folder_has_a_folder_for_each_label(tmp_path, caplog):
    folder = folder_of(tmp_path, "b/1", "a/2.txt", "a/.DS_Store", "a/Thumbs.db", ".git/x", "README")
    rows = [["a/2.txt", "é in\na/2.txt", "a"], ["b/1", "é in\nb/1", "b"]]
    assert opened(folder) == (["file", "text", "label"], rows)
    assert "no label's folder: README" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("train/pos/1.txt", "read .*train", "train"),
        ("1.txt", "Give each label a folder", "1.txt"),
    ],
)
def test_another_kind_of_folder_names_what_to_read(tmp_path, name, cause, remedy):
    with pytest.raises(DactyloError, match=cause):
        opened(folder_of(tmp_path, name))
    assert opened(tmp_path / remedy)[1]
