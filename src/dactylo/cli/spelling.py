"""`dactylo transcribe`, `track` and `compose`: the commands that read and write clips."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo import Transcript, load_transcriber, write_transcripts
from dactylo.api.transcripts import SUFFIXES
from dactylo.cli.flags import HandModel, Json
from dactylo.cli.terminal import going_on_after_errors, printable, show_styled
from dactylo.files import refuse_replacing_inputs
from dactylo.spelling.data.arrays import check_fps
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.spelling.results import transcript_as_dict

_OUTPUT_HELP = f"Also write a file: {' '.join(SUFFIXES)}. In it, {{name}} is each input's name."


def transcribe(
    inputs: Annotated[
        list[Path], typer.Argument(help="Videos, photos, landmark files, or folders of them.")
    ],
    model: Annotated[str, typer.Option(help="A model folder.")] = "builtin",
    as_json: Json = False,
    alternatives: Annotated[int, typer.Option(help="List so many of the likeliest texts.")] = 0,
    output: Annotated[Path | None, typer.Option(help=_OUTPUT_HELP)] = None,
    fps: Annotated[float, typer.Option(help="The rate of landmarks that state none.")] = FPS,
    aspect: Annotated[
        float, typer.Option(help="The picture's width over its height, for such landmarks.")
    ] = 1.0,
    hand_model: HandModel = None,
    *,
    decoding: DecodingOptions,
) -> None:
    """Turn fingerspelling into text, one line for each clip."""
    check_fps(fps)
    words = decoding["words"]
    if output:
        refuse_replacing_inputs(output, [words, hand_model])
    transcriber = load_transcriber(model, hand_model=hand_model)
    decoding["words"] = transcriber.vocabulary(words) if words else None

    def showing(transcripts: Iterable[Transcript]) -> Iterator[Transcript]:
        for transcript in transcripts:
            named = len(inputs) > 1 or transcript.source != str(inputs[0])
            _show(transcript, as_json, alternatives, named)
            yield transcript

    with going_on_after_errors() as on_error:
        transcripts = transcriber.transcribe_all(
            inputs,
            fps=fps,
            aspect=aspect,
            alternatives=alternatives,
            keep_hands=output is not None and output.suffix.lower() == ".mp4",
            on_error=on_error,
            **decoding,
        )
        if output:
            write_transcripts(showing(transcripts), output, inputs=inputs)
        else:
            deque(showing(transcripts), maxlen=0)


def _show(transcript: Transcript, as_json: bool, alternatives: int, named: bool) -> None:
    """Print a transcript. Only a terminal gets its name too: a pipe's reader wants the text."""
    ranked = ", ".join(f"{each.text} {each.confidence:.2f}" for each in transcript.alternatives)
    line = printable(transcript.text) + (f"\t{printable(ranked)}" if ranked else "")
    if as_json:
        print(json.dumps(transcript_as_dict(transcript, alternatives > 0)), flush=True)
    elif sys.stdout.isatty() and (named or transcript.id is not None):
        name = transcript.source if transcript.id is None else transcript.id
        show_styled((f"{name}: ", "dim"), line)
    else:
        print(line, flush=True)


def track(
    inputs: Annotated[list[Path], typer.Argument(help="Videos, photos, or folders of them.")],
    out: Annotated[
        Path, typer.Option(help="A data set folder for videos, or a .parquet file for photos.")
    ],
    hand_model: HandModel = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what is at --out.")
    ] = False,
) -> None:
    """Save the hand landmarks of videos or photos, without the pictures."""
    with going_on_after_errors() as on_error:
        dactylo.track(
            inputs, out=out, hand_model=hand_model, overwrite=overwrite, on_error=on_error
        )


def compose(
    out: Annotated[Path, typer.Option(help="The data set folder to write.")],
    handshapes: Annotated[
        Path | None, typer.Argument(help="A Parquet file of handshapes. Default: average ones.")
    ] = None,
    clips: Annotated[
        int | None, typer.Option(help="How many. Default: one a phrase, or 1,000.")
    ] = None,
    phrases: Annotated[
        Path | None, typer.Option(help="A text file, one phrase a line. Default: random ones.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clips.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write into a folder that is not empty.")
    ] = False,
) -> None:
    """String single handshapes into synthetic clips with known text."""
    dactylo.compose(
        handshapes, out=out, clips=clips, phrases=phrases, seed=seed, overwrite=overwrite
    )
