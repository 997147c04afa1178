import inspect

import pytest

import dactylo

BUILTIN = dactylo.load()
CALLS = {
    "train_text": lambda **options: dactylo.train_text("t.csv", out="m", **options),
    "train_spelling": lambda **options: dactylo.train_spelling("clips", out="m", **options),
    "compare": lambda **options: dactylo.compare("t.csv", out="m", backbones=[], **options),
    "distill": lambda **options: dactylo.distill("teacher", out="m", **options),
    "ensemble": lambda **options: dactylo.ensemble([], out="m", **options),
    "evaluate": lambda **options: dactylo.evaluate("builtin", "clips", **options),
    "export": lambda **options: dactylo.export("builtin", out="m", **options),
    "review": lambda **options: dactylo.review("t.csv", **options),
    "serve": dactylo.serve,
    "Transcriber.transcribe": lambda **options: BUILTIN.transcribe([], **options),
    "Transcriber.transcribe_all": lambda **options: BUILTIN.transcribe_all("clips", **options),
    "Transcriber.stream": BUILTIN.stream,
    "Classifier.classify": lambda **options: dactylo.Classifier.classify(None, "a", **options),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_unknown_keyword_is_reported_against_the_function_that_was_called(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'epoch'"):
        CALLS[name](epoch=3)


def test_a_signature_lists_the_keywords_of_its_groups():
    parameters = inspect.signature(dactylo.train_text).parameters
    assert [parameters[name].default for name in ("seed", "encoding", "out")] == [
        0,
        None,
        inspect.Parameter.empty,
    ]
