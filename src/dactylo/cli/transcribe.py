"""`dactylo transcribe`."""

import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from dactylo import DactyloError, Transcript, load_transcriber, to_vtt, write_transcripts
from dactylo.api.transcripts import SUFFIXES
from dactylo.cli.flags import Decoding, HandModel, Json
from dactylo.cli.terminal import going_on_after_errors, printable, show_styled
from dactylo.errors import logger
from dactylo.files import refuse_replacing_inputs, write_atomically
from dactylo.spelling.data.arrays import check_fps
from dactylo.spelling.data.landmarks import FPS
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
    vtt: Annotated[Path | None, typer.Option(help="Write one clip's WebVTT here.")] = None,
    fps: Annotated[float, typer.Option(help="The rate of landmarks that state none.")] = FPS,
    aspect: Annotated[
        float, typer.Option(help="The picture's width over its height, for such landmarks.")
    ] = 1.0,
    hand_model: HandModel = None,
    *,
    decoding: Decoding,
) -> None:
    """Turn fingerspelling into text, one line for each clip."""
    check_fps(fps)
    words = decoding["words"]
    if vtt:
        _check_subtitles(vtt, inputs)
        refuse_replacing_inputs(vtt, [*inputs, words, hand_model])
    if output:
        refuse_replacing_inputs(output, [words, hand_model])
    transcriber = load_transcriber(model, hand_model=hand_model)
    vocabulary = transcriber.vocabulary(words) if words else None

    def read(source: Path, on_error: Callable[[Exception], None]) -> Iterator[Transcript]:
        try:
            transcripts = transcriber.transcribe_all(
                source,
                fps=fps,
                aspect=aspect,
                words=vocabulary,
                on_error=on_error,
                language=decoding["language"],
                only_words=decoding["only_words"],
                characters=decoding["characters"],
                alternatives=alternatives,
            )
            for transcript in _write_subtitles(transcripts, source, vtt) if vtt else transcripts:
                named = len(inputs) > 1 or transcript.source != str(source)
                _show(transcript, as_json, alternatives, named)
                yield transcript
        except BrokenPipeError:
            raise
        except (DactyloError, OSError) as error:
            on_error(error)

    with going_on_after_errors() as on_error:
        shown = (transcript for source in inputs for transcript in read(source, on_error))
        if output:
            write_transcripts(shown, output, inputs=inputs, hand_model=hand_model)
        else:
            deque(shown, maxlen=0)


def _check_subtitles(vtt: Path, inputs: list[Path]) -> None:
    if len(inputs) > 1:
        raise DactyloError(
            f"--vtt takes one clip, and there are {len(inputs)} inputs. Use --output {{name}}.vtt."
        )
    if not vtt.parent.is_dir():
        raise DactyloError(f"Cannot write {vtt}: the folder {vtt.parent} does not exist.")
    if (suffix := vtt.suffix.lower()) == ".vtt":
        return
    if vtt.exists():
        raise DactyloError(f"--vtt would replace {vtt}. Name a .vtt file, or use --output.")
    if suffix in SUFFIXES:
        logger.warning(f"--vtt writes WebVTT, whatever the suffix. For {suffix}, use --output.")


def _write_subtitles(clips: Iterator[Transcript], source: Path, vtt: Path) -> list[Transcript]:
    first_two = list(islice(clips, 2))
    if first_two[1:]:
        raise DactyloError(
            f"--vtt takes one clip, and {source} has several. Use --output {{name}}.vtt."
        )
    for only in first_two:
        write_atomically(vtt, to_vtt(only))
    return first_two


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
