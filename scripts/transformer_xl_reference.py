"""Records tiny random Transformer-XLs and their hidden states, for the tests to compare with.

Run it in a throw-away environment with transformers 4.57, the last release that has the model.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file

WORDS = ["<eos>", "<unk>", *(f"w{number}" for number in range(28))]
SEGMENTS = [5, 9, 1, 7]
SHARED = {"cutoffs": [6, 14], "d_model": 8, "n_head": 2, "d_head": 3, "d_inner": 12, "n_layer": 2}
VARIANTS = {
    "like_wt103": {"d_embed": 8, "div_val": 2, "mem_len": 6, "clamp_len": 4},
    "otherwise": {
        "d_embed": 6,
        "div_val": 1,
        "mem_len": 4,
        "clamp_len": -1,
        "same_length": False,
        "pre_lnorm": True,
        "untie_r": False,
    },
}


def main(out: Path) -> None:
    # Imported here, so that --help also works with a later transformers.
    from transformers import TransfoXLConfig, TransfoXLLMHeadModel

    # 4.57 calls type_as(dtype=...), which torch does not have, where it means a plain cast.
    torch.Tensor.type_as = lambda self, other=None, dtype=None: self.to(dtype or other.dtype)
    torch.manual_seed(0)
    for name, settings in VARIANTS.items():
        config = TransfoXLConfig(len(WORDS), **SHARED, **settings)
        model = TransfoXLLMHeadModel(config).eval().requires_grad_(False)
        for parameter in model.parameters():
            parameter.normal_(std=0.5)  # the default weights are so small that bugs would hide
        ids, memories, states = torch.randint(len(WORDS), (2, sum(SEGMENTS))), None, []
        for segment in ids.split(SEGMENTS, dim=1):
            state, memories = model.transformer(segment, memories, return_dict=False)
            states.append(state)

        folder = out / name
        config.save_pretrained(folder)
        weights = {key: tensor.clone() for key, tensor in model.state_dict().items()}
        save_file(weights, folder / "model.safetensors")
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
        expected = {"ids": ids, "segments": torch.tensor(SEGMENTS), "states": torch.cat(states, 1)}
        save_file(expected, folder / "expected.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "out", type=Path, help="The folder to write: tests/text/models/xl_reference."
    )
    main(**vars(parser.parse_args()))
