"""A student while it trains, with two parts that the finished one does not need."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.models.model import TextModel
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.student.model import StudentEncoder

POOLING = "first"
"""The encoder pools the tokens itself, and returns a single step."""

_EMBEDDING_STD = 0.3
_PADDING_STD = 0.1
"""For the channels beyond the teacher's own width, which start at random."""
_MAX_COMPONENTS = 384


def principal_components(vectors: Tensor) -> Tensor:
    """Rotate `[tokens, width]` so that the first channels vary the most, and drop the least."""
    vectors = F.normalize(vectors - vectors.mean(dim=0), dim=1)
    vectors -= vectors.mean(dim=0)
    axes: Tensor = torch.linalg.eigh(vectors.T @ vectors).eigenvectors.flip(1)
    return vectors @ axes[:, :_MAX_COMPONENTS]


class TrainingStudent(TextModel):
    """In training mode, its logits are followed by its guess at the teacher's vector.

    `tokens` is `principal_components` of the teacher's vector for each token alone.
    """

    def __init__(
        self, architecture: StudentArchitecture, num_labels: int, tokens: Tensor, teacher_width: int
    ) -> None:
        encoder = StudentEncoder(architecture)
        encoder.embeddings = _ProjectedEmbedding(tokens, architecture.embedding_width)
        super().__init__(encoder, POOLING, num_labels)
        self._architecture = architecture
        self.to_teacher = nn.Linear(encoder.width, teacher_width)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        features = self.features(input_ids, attention_mask)
        outputs = [self.head(features), *([self.to_teacher(features)] if self.training else [])]
        return torch.cat(outputs, dim=-1).float(), (features * self.query).sum(dim=-1)

    @torch.no_grad()
    def finished(self) -> TextModel:
        """Return the plain model that computes the same logits."""
        model = TextModel(StudentEncoder(self._architecture), POOLING, self.head.out_features)
        table = self.encoder.get_submodule("embeddings")(
            torch.arange(self._architecture.vocab_size)
        )
        weights = self.state_dict() | {"encoder.embeddings.weight": table}
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
        return model.eval()


class _ProjectedEmbedding(nn.Embedding):
    """Each token's own weights, plus a learned projection of the teacher's vector for it.

    The projection starts as PCA. As it learns, it also moves the tokens that no training text has.
    """

    vectors: Tensor

    def __init__(self, vectors: Tensor, width: int) -> None:
        super().__init__(len(vectors), width)
        scale = _EMBEDDING_STD / vectors[:, :width].std().clamp(min=1e-6)
        self.register_buffer("vectors", scale * vectors, persistent=False)
        self.vectors[0] = 0  # the unknown token
        self.projection = nn.Parameter(torch.eye(vectors.shape[1], width))
        with torch.no_grad():
            self.weight *= _PADDING_STD * (torch.arange(width) >= vectors.shape[1])

    def forward(self, ids: Tensor) -> Tensor:
        distinct, positions = torch.unique(ids, return_inverse=True)
        return F.embedding(
            positions, super().forward(distinct) + self.vectors[distinct] @ self.projection
        )
