import pytest

from dactylo import DactyloError
from dactylo.spelling.data.dataset import read_clips, read_dataset
from dactylo.spelling.data.files import write_landmarks
from tests.helpers import refusal, spelled, write_dataset


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "clips").mkdir()
    write_landmarks(tmp_path / "clips/1.parquet", {1: spelled("black"), 2: spelled("bird")})
    write_landmarks(tmp_path / "clips/2.parquet", {3: spelled("lady")})

    def write(text):
        (tmp_path / "train.csv").write_text(text, "utf-8")
        return tmp_path

    return write


def test_cells_are_read_as_spreadsheets_write_them(dataset):
    table = "Path;Sequence ID;participant_id;phrase;fps;width;height\n"
    table += "clips\\1.parquet;2.0;7.0; Big  Bird ;2,997E+01;1.280;720\n"
    (entry,) = read_dataset(dataset(table)).entries
    assert (entry.id, entry.signer, entry.phrase) == (2, "7", "big bird")
    assert (entry.path.name, entry.fps, entry.aspect) == ("1.parquet", 29.97, 1280 / 720)


def test_results_keep_the_order_of_the_rows_across_files(dataset, reader):
    folder = dataset("path,sequence_id\nclips/1.parquet,2\nclips/2.parquet,\nclips/1.parquet,1\n")
    assert [each.text for each in reader.transcribe_all(folder)] == ["bird", "lady", "black"]


def test_rows_without_a_phrase_or_frames_are_counted(dataset, caplog):
    folder = dataset("path,sequence_id,phrase\nclips/1.parquet,1,\nclips/1.parquet,8,gone\n")
    assert [len(clip.frames) for _, clip in read_clips(read_dataset(folder).entries)] == [0]
    assert "skipped 1 row without a phrase" in caplog.text
    assert "no frames for 1 sequence_id of the table: 8" in caplog.text


def test_a_data_set_may_have_its_own_alphabet(dataset):
    folder = dataset("path,phrase\nclips/2.parquet,año\n")
    (folder / "character_to_prediction_index.json").write_text('{"o": 2, "a": 0, "\\u00f1": 1}')
    assert read_dataset(folder).alphabet == "año"
    (folder / "character_to_prediction_index.json").write_text('["a"]')
    with pytest.raises(DactyloError, match="must number single characters"):
        read_dataset(folder)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            "clips/2.parquet,a,\nclips/2.parquet,año,",
            "row 2: .* 'ñ', which is outside the alphabet",
        ),
        ("clips/9.parquet,a,", "row 1: there is no file .*9.parquet"),
        ("clips/2.parquet,a,fast", "row 1: fps is 'fast'"),
        ("clips/2.parquet,a,0", "row 1: fps is '0'"),
        ("clips/1.parquet,a,", "row 1: .* needs a sequence_id"),
        ("", "no clips"),
    ],
)
def test_a_bad_row_is_named(dataset, rows, cause):
    with pytest.raises(DactyloError, match=cause):
        list(read_clips(read_dataset(dataset(f"path,phrase,fps\n{rows}\n")).entries))


def test_several_data_sets_are_not_read_as_one(tmp_path):
    folders = [write_dataset(tmp_path / name, [(name, 1, spelled(name))]) for name in "ab"]
    for sources in folders, [folder / "train.csv" for folder in folders]:
        assert "Name one data set" in refusal("evaluate", "builtin", *sources)
