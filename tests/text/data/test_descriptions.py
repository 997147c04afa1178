import pandas as pd
import pytest

from dactylo import DactyloError
from dactylo.text.data.descriptions import label_as_text, read_descriptions

NAMES = {"Food, drink": "", "tools": ""}
DESCRIBED = {"food": "Things to eat, or drink", "tools": ""}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("l.txt", "Food, drink\ntools\n", NAMES),
        ("l.txt", "\ufeff Food, drink \r\n\r\ntools\r\nTOOLS", NAMES),
        ("l.csv", 'Category\n"Food, drink"\ntools\n', NAMES),
        ("l.csv", "food\ntools\n", {"food": "", "tools": ""}),
        ("l.json", '["Food, drink", "tools"]', NAMES),
        ("l.txt", "food\tThings to eat, or drink\ntools\n", DESCRIBED),
        ("l.csv", 'label,description\nfood,"Things to eat, or drink"\ntools,\n', DESCRIBED),
        ("l.csv", "Description;Queue\nThings to eat, or drink;food\n;tools\n", DESCRIBED),
        ("l.csv", "food,snacks\ntools,saws\n", {"food": "snacks", "tools": "saws"}),
        ("l.csv", "id,Label,Description\n1,food,snacks\n", {"food": "snacks"}),
        ("l.csv", "queue,meaning\nfood,snacks\n", {"food": "snacks"}),
        ("l.csv", "id,name\n1,food\n2,tools\n", {"food": "", "tools": ""}),
        ("l.txt", "description\nname\n", {"description": "", "name": ""}),
        ("l.txt", "food: nuts, figs\ntools: saws\n", {"food": "nuts, figs", "tools": "saws"}),
        ("l.txt", "Bill: late\nBill: wrong\n", {"Bill: late": "", "Bill: wrong": ""}),
        ("l.json", '{"food": "snacks", "name": "who"}', {"food": "snacks", "name": "who"}),
        ("l.json", '{"food": "Things to eat, or drink", "tools": null}', DESCRIBED),
    ],
)
def test_a_list_of_labels_is_read_however_it_was_saved(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_descriptions(tmp_path / name, "utf-8") == expected


def test_a_program_gives_a_list_a_dict_or_a_frame():
    frame = pd.DataFrame({"label": list(DESCRIBED), "description": list(DESCRIBED.values())})
    listed = {"food": ["Things to eat", "or drink"], "tools": []}
    for source in DESCRIBED, list(DESCRIBED.items()), frame, pd.Series(DESCRIBED), listed:
        assert read_descriptions(source, "utf-8") == DESCRIBED
    assert read_descriptions(list(NAMES), "utf-8") == NAMES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("label,description\n", "lists no labels"),
        ("label,description\nfood,snacks\n,saws\n", "row 2: a description has no label"),
        ("food,snacks,drinks\ntools,saws,drills\n", "has 3 columns"),
    ],
)
def test_a_list_that_is_in_doubt_names_the_cause(tmp_path, content, cause):
    (tmp_path / "l.csv").write_text(content)
    with pytest.raises(DactyloError, match=cause):
        read_descriptions(tmp_path / "l.csv", "utf-8")


@pytest.mark.parametrize(
    ("label", "description", "text"),
    [
        ("card_arrival", "", "card arrival"),
        ("PlayMusic", "Songs", "Play Music: Songs"),
        ("配送", "", "配送"),
        ("LABEL_1", "", ""),
        ("-1", "Unhappy", "Unhappy"),
    ],
)
def test_a_name_is_worded_for_a_backbone_unless_it_is_a_code(label, description, text):
    assert label_as_text(label, description) == text
