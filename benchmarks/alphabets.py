"""Train the German manual alphabet on all people's hands but one's, and read that person's.

The hands are real. The phrases that are composed from them are synthetic.
"""

import argparse
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import heading, row
from real_signers import held

import dactylo
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.results import Evaluation
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes

PHRASES = 200


def evaluated(model: str | Path, clips: Sequence[Clip]) -> Evaluation:
    reader, options = dactylo.load_transcriber(model), {"language": "none", "characters": "letters"}
    texts = (reader.transcribe(clip.frames, **options).text for clip in clips)
    return compute_metrics(list(map(score_prediction, (clip.phrase for clip in clips), texts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path, help="a handshapes file of several people")
    table = pq.read_table(parser.parse_args().handshapes)
    # This column marks the hands as a user's photos, from which a new alphabet is learned.
    table = table.append_column("tracked_from", pa.repeat("photo", len(table)))
    logging.getLogger("dactylo").setLevel(logging.ERROR)
    heading("Held out", "Letters held alone", "Phrases", "CPU minutes")
    for person in sorted(table["signer"].unique().to_pylist()):
        with TemporaryDirectory() as folder:
            train, test, model = (Path(folder, name) for name in ("a.parquet", "b.parquet", "m"))
            pq.write_table(table.filter(pc.field("signer") != person), train)
            pq.write_table(table.filter(pc.field("signer") == person), test)
            started = time.process_time()
            dactylo.train_spelling(train, out=model, valid_share=0)
            minutes = (time.process_time() - started) / 60
            composer, rng = Composer(read_handshapes(test)), np.random.default_rng(0)
            letters, phrases = held(test, 1), [composer.improvise(rng) for _ in range(PHRASES)]
            alone = (f"{evaluated(each, letters).exact:.3f}" for each in ("builtin", model))
            spelled = (f"{evaluated(each, phrases).score:.3f}" for each in ("builtin", model))
            row(person, " to ".join(alone), " to ".join(spelled), f"{minutes:.1f}")


if __name__ == "__main__":
    main()
