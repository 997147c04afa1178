import pandas as pd
import pytest

from dactylo import DactyloError
from dactylo.text.data.descriptions import label_as_text, read_descriptions
from dactylo.text.data.training_data import Sources, load_training_data
from tests.text.data.test_label_columns import KEEP_ALL, with_texts

NAMES = {"Food, drink": "", "tools": ""}
DESCRIBED = {"food": "Things to eat, or drink", "tools": ""}
TYPED_NAMES = [
    "- food\n- tools\n",
    "Labels:\n\n1. food.\n2) tools.\n",
    "# Labels\n* `food`\n* **tools**\n",
    "food, tools\n",
    '"food"; "tools"',
    "food,\ntools,\n",
]
TYPED_DESCRIPTIONS = [
    "food - Things to eat, or drink\ntools\n",
    "food: Things to eat, or drink\ntools\n",
    "• **food:** Things to eat, or drink\n• **tools**\n",
    "1. food \u2013 Things to eat, or drink\n2. tools:\n",
]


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
        *(("l.txt", typed, {"food": "", "tools": ""}) for typed in TYPED_NAMES),
        *(("l.txt", typed, DESCRIBED) for typed in TYPED_DESCRIPTIONS),
        ("l.csv", "food,tools,pets\n", {"food": "", "tools": "", "pets": ""}),
        ("l.yml", "- food\n- tools\n", {"food": "", "tools": ""}),
        ("l.txt", "-1\n1.5\nU.S.\ne-mail\n", {"-1": "", "1.5": "", "U.S.": "", "e-mail": ""}),
        ("l.json", '["1. a", "b - c"]', {"1. a": "", "b - c": ""}),
        ("l.json", '{"food": "snacks", "name": "who"}', {"food": "snacks", "name": "who"}),
        ("l.json", '{"food": "Things to eat, or drink", "tools": null}', DESCRIBED),
    ],
)
def test_a_list_of_labels_is_read_however_it_was_saved(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_descriptions(tmp_path / name, None) == expected


def test_a_program_gives_a_list_a_dict_or_a_frame():
    frame = pd.DataFrame({"label": list(DESCRIBED), "description": list(DESCRIBED.values())})
    listed = {"food": ["Things to eat", "or drink"], "tools": []}
    for source in DESCRIBED, list(DESCRIBED.items()), frame, pd.Series(DESCRIBED), listed:
        assert read_descriptions(source, None) == DESCRIBED
    assert read_descriptions(list(NAMES), None) == NAMES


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
        read_descriptions(tmp_path / "l.csv", None)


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


@pytest.mark.parametrize("labels", [("1. Poor", "2. Good"), ("Bill - late", "Card: lost")])
def test_a_typed_line_stays_whole_if_rows_have_it_as_their_label(tmp_path, labels):
    (tmp_path / "l.txt").write_text("\n".join(labels), "utf-16")
    sources = Sources(with_texts(labels), labels=tmp_path / "l.txt")
    assert load_training_data(sources, {}, KEEP_ALL).rule.labels == labels
