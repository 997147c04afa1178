import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from dactylo.text.data.windows import Windower, pad_windows
from dactylo.text.models.registry import load_backbone
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.tfidf.model import TfIdfEncoder


def test_its_features_are_scikit_learn_s(monkeypatch):
    monkeypatch.setattr("dactylo.text.models.tfidf.model._MIN_TEXTS", 1)
    texts = ["The  banana", "a bandana", "the end", "n"]
    backbone = load_backbone("tfidf", texts, None)
    (used,) = backbone.encoder.idf.nonzero(as_tuple=True)
    encoder = TfIdfEncoder(
        TfIdfArchitecture(width=len(used))
    )  # whose matrix gives each feature a column
    encoder.idf.copy_(backbone.encoder.idf)
    encoder.grams.weight.detach()[used] = torch.eye(len(used))
    ids, mask = map(
        torch.tensor, pad_windows([t[0] for t in Windower(backbone.tokenizer, 64)(texts)])
    )
    ours = (encoder(ids, mask).sum(dim=1) / mask.sum(dim=1, keepdim=True)).detach().numpy()

    plain = TfidfVectorizer(analyzer="char", ngram_range=(2, 5), sublinear_tf=True)
    theirs = plain.fit_transform(f" {text} " for text in texts).toarray()
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)
