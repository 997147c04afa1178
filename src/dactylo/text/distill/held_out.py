"""Choosing the texts on which a student is calibrated and compared with its teacher."""

from dataclasses import replace

from dactylo.errors import DactyloError
from dactylo.text.data.training_data import MAX_VALIDATION_ROWS, TrainingData


def with_held_out_texts(data: TrainingData, share: float) -> tuple[TrainingData, list[str]]:
    """Return the data and its validation texts. If it has none, hold out some unlabelled ones."""
    if not (data.train or data.unlabelled):
        raise DactyloError(f"{data.name} has no text for the student to learn from.")
    if data.valid:
        return data, [example.text for example in data.valid]
    count = min(int(share * len(data.unlabelled)), MAX_VALIDATION_ROWS)
    return replace(data, unlabelled=data.unlabelled[count:]), data.unlabelled[:count]
