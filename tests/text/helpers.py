"""Synthetic texts, and tiny random backbones."""

import csv
import random

from tokenizers import Tokenizer, models, pre_tokenizers, processors

FILLER = "the a we it was is and then very quite today again here there so but".split()  # noqa: SIM905
CLUES = {"Fruit": ["apple", "pear"], "animal": ["otter", "horse"], "tool": ["saw", "drill"]}


def sentence(rng, *clues, length=None):
    words = rng.choices(FILLER, k=length or rng.randint(2, 9)) + list(clues)
    rng.shuffle(words)
    return " ".join(words)


def labelled(count, labels=tuple(CLUES), seed=0):
    """(text, label) pairs in which one word tells the label."""
    rng = random.Random(seed)
    chosen = [labels[row % len(labels)] for row in range(count)]
    return [(sentence(rng, rng.choice(CLUES[label])), label) for label in chosen]


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return path


def narrow_scratch(folder):
    """Options for a `scratch` network that is quick to train: it takes its vectors' width."""
    (vectors := folder / "vectors.txt").write_text("the" + " 1 -1" * 16)
    return {"backbone": "scratch", "vectors": vectors, "max_length": 16}


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def tokenizer(wrapped=True):
    words = ["<s>", "<pad>", "</s>", "<unk>", *FILLER, *(w for ws in CLUES.values() for w in ws)]
    result = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    result.pre_tokenizer = pre_tokenizers.Whitespace()
    result.add_special_tokens(words[:4])
    if wrapped:
        ends = [("<s>", 0), ("</s>", 2)]
        result.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    return result


def tiny_backbone(folder, family):
    """A random model of a transformers family, saved as its checkpoints are."""
    import torch
    import transformers

    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": 32, "max_position_embeddings": 40}
    sizes |= {
        "distilbert": {"hidden_dim": 48},
        "gpt2": {"bos_token_id": 0, "eos_token_id": 2},
        "bart": {"decoder_layers": 1, "decoder_attention_heads": 2}
        | {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48},
    }.get(family, {"intermediate_size": 48})
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    words = tokenizer(wrapped=family != "gpt2")
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    if family == "xlm-roberta":  # whose loader would take the word list for a Unigram one
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    return folder
