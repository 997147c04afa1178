"""Classifies with transformers' pipeline. `classifying.py` times this in a process of its own."""

import argparse
import csv
from pathlib import Path

from torch import Tensor
from transformers import AutoTokenizer, BertForSequenceClassification, pipeline
from transformers.modeling_outputs import SequenceClassifierOutput


class MeanPooled(BertForSequenceClassification):
    """BERT with dactylo's mean pooling, so that both sides compute the same function."""

    def forward(self, attention_mask: Tensor, **inputs: Tensor) -> SequenceClassifierOutput:
        states, mask = (
            self.bert(attention_mask=attention_mask, **inputs)[0],
            attention_mask[..., None],
        )
        return SequenceClassifierOutput(
            logits=self.classifier((states * mask).sum(1) / mask.sum(1))
        )


def load_pipeline(folder: str) -> object:
    model, tokenizer = MeanPooled.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu")


def main(folder: str, batch_size: int, source: str) -> None:
    texts = [source]
    if source.endswith(".csv"):
        with Path(source).open(newline="", encoding="utf-8") as file:
            texts = [row["question_text"] for row in csv.DictReader(file)]
    for result in load_pipeline(folder)(texts, batch_size=batch_size):
        print(result["label"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="A model that classifying.py saved for transformers.")
    parser.add_argument("batch_size", type=int, help="Texts in each batch.")
    parser.add_argument("source", help="A text, or a CSV file with a question_text column.")
    main(**vars(parser.parse_args()))
