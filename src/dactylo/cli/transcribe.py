"""`dactylo transcribe`."""

import json
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from dactylo import DactyloError, Transcript, load_transcriber, to_vtt
from dactylo.cli.flags import Decoding, HandModel, Json
from dactylo.cli.terminal import USER_ERROR, printable, show_error, show_styled
from dactylo.files import write_atomically
from dactylo.spelling.data.arrays import check_fps
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.results import transcript_as_dict


def transcribe(
    inputs: Annotated[
        list[Path], typer.Argument(help="Videos, landmark Parquet files or data set folders.")
    ],
    model: Annotated[str, typer.Option(help="A model folder.")] = "builtin",
    as_json: Json = False,
    alternatives: Annotated[int, typer.Option(help="List so many of the likeliest texts.")] = 0,
    vtt: Annotated[Path | None, typer.Option(help="Write one clip's subtitles here.")] = None,
    fps: Annotated[float, typer.Option(help="The rate of landmarks that state none.")] = FPS,
    hand_model: HandModel = None,
    *,
    decoding: Decoding,
) -> None:
    """Turn fingerspelling into text, one line for each clip."""
    check_fps(fps)
    if vtt:
        _check_subtitles(vtt, inputs)
    transcriber = load_transcriber(model, hand_model=hand_model)
    vocabulary = transcriber.vocabulary(words) if (words := decoding["words"]) else None

    failures: set[str] = set()
    for source in inputs:
        try:
            transcripts = transcriber.transcribe_all(
                source,
                fps=fps,
                words=vocabulary,
                language=decoding["language"],
                only_words=decoding["only_words"],
                alternatives=alternatives,
            )
            if vtt:
                only, *others = islice(transcripts, 2)
                if others:
                    raise DactyloError(f"--vtt takes one clip, and {source} has several.")
                _show(only, as_json, alternatives, named=False)
                write_atomically(vtt, to_vtt(only))
            for transcript in transcripts:
                _show(
                    transcript,
                    as_json,
                    alternatives,
                    named=len(inputs) > 1 or transcript.source != str(source),
                )
        except BrokenPipeError:
            raise
        except (DactyloError, OSError) as error:
            if str(error) not in failures:  # a missing extra fails every video the same way
                show_error(error)
            failures.add(str(error))
    if failures:
        raise typer.Exit(USER_ERROR)


def _check_subtitles(vtt: Path, inputs: list[Path]) -> None:
    if len(inputs) > 1:
        raise DactyloError(f"--vtt takes one clip, and there are {len(inputs)} inputs.")
    if not vtt.parent.is_dir():
        raise DactyloError(f"Cannot write {vtt}: the folder {vtt.parent} does not exist.")
    if vtt.exists() and vtt.suffix.lower() != ".vtt":
        raise DactyloError(f"--vtt would replace {vtt}. Name a .vtt file.")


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
