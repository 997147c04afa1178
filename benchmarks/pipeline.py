"""The peer for classifying: transformers' pipeline, in a process of its own.

python benchmarks/pipeline.py MODEL_FOLDER BATCH_SIZE TEXT_OR_CSV
"""

import csv
import sys

from torch import Tensor
from transformers import AutoTokenizer, BertForSequenceClassification, pipeline
from transformers.modeling_outputs import SequenceClassifierOutput


class MeanPooled(BertForSequenceClassification):
    """dactylo's head, so that both sides run the same weights."""

    def forward(self, attention_mask: Tensor, **inputs: Tensor) -> SequenceClassifierOutput:
        states, mask = (
            self.bert(attention_mask=attention_mask, **inputs)[0],
            attention_mask[..., None],
        )
        return SequenceClassifierOutput(
            logits=self.classifier((states * mask).sum(1) / mask.sum(1))
        )


def opened(folder: str) -> object:
    model, tokenizer = MeanPooled.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu")


if __name__ == "__main__":
    folder, batch_size, source = sys.argv[1:]
    texts = [source]
    if source.endswith(".csv"):
        with open(source, newline="", encoding="utf-8") as file:  # noqa: PTH123
            texts = [row["question_text"] for row in csv.DictReader(file)]
    for result in opened(folder)(texts, batch_size=int(batch_size)):
        print(result["label"])
