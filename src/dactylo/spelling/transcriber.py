"""`Transcriber`, which reads fingerspelling from videos, photos, landmark files and arrays."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Unpack

from numpy.typing import ArrayLike

from dactylo.errors import DactyloError, logger
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.arrays import as_clip, check_fps
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import Entry, is_dataset, read_clips, read_entries
from dactylo.spelling.data.file_kinds import is_parquet, list_files
from dactylo.spelling.data.landmark_files import (
    check_clip_lengths,
    has_landmarks,
    read_landmark_file,
)
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.data.parquet import stored_aspect
from dactylo.spelling.decoding.options import (
    DecodingArguments,
    configure_decoder,
    require_beam_search,
)
from dactylo.spelling.decoding.vocabulary import Vocabulary, Words, as_vocabulary
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.reading import Reader, Source
from dactylo.spelling.replay import Replay, make_replay
from dactylo.spelling.results import Prediction, Transcript
from dactylo.spelling.streaming import Stream


class Transcriber:
    """A fingerspelling model, ready to read. Get one from `dactylo.load`."""

    def __init__(self, folder: ModelFolder, hand_model: Path | None = None) -> None:
        self.folder, self._decoder = folder, load_decoder(folder)
        self._hand_model = hand_model

    @property
    def alphabet(self) -> str:
        """The characters that the model can output."""
        return str(self._decoder.alphabet)

    def vocabulary(self, words: Words) -> Vocabulary:
        """Prepare a word list once, to pass as `words` to many calls."""
        require_beam_search(self._decoder.architecture, "words")
        return as_vocabulary(words, self.alphabet)

    def transcribe(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Transcript:
        """Read one clip: a video, a photo of one letter, a landmark file, or an array.

        An array holds MediaPipe's coordinates, NaN where there is no hand, and z is optional:
        `[frames, 21, 3]` for one hand, `[frames, 2, 21, 3]` for two, `[frames, 543, 3]` for
        Holistic's points, or any of these flattened to one row for each frame.

        `fps` and `aspect`, the picture's width over its height, describe landmarks. A video
        carries its own. `words` are preferred where the model is in doubt.

        `language` chooses the prior: "en", "none", or by default the model's own. With
        `only_words`, each phrase is one line of `words`, as it is listed, or nothing if no line
        fits. `characters` is what to read: "letters", "digits" or "all". `alternatives` is how many
        of the likeliest texts to list, the best one included.
        """
        if not isinstance(source, str | os.PathLike):
            array = Source(None, None, as_clip(source), fps, aspect)
            return self._reader(words, **decoding).read(array)
        first, *others = islice(
            self.transcribe_all(source, fps=fps, aspect=aspect, words=words, **decoding), 2
        )
        if others:
            raise DactyloError(f"{source} has several clips. Read them with transcribe_all.")
        return first

    def transcribe_all(
        self,
        source: str | os.PathLike[str],
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
        on_error: Callable[[Exception], object] | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Iterator[Transcript]:
        """Read every clip of a file, a data set, or a plain folder of such files, in order.

        With `on_error`, a file of a plain folder that cannot be read is passed over, and its error
        is passed to that function.
        """
        path = Path(source)
        if is_dataset(path):
            entries = read_entries(path, fps=fps, aspect=aspect)
            yield from self.transcribe_entries(entries, words, **decoding)
            return
        with self._reader(words, **decoding) as reader:
            for file in list_files(path) if path.is_dir() else [path]:
                try:
                    yield from map(reader.read, self._sources_in(file, fps, aspect))
                except (DactyloError, OSError) as error:
                    if not on_error:
                        raise
                    on_error(error)

    def transcribe_entries(
        self,
        entries: Sequence[Entry],
        words: Words | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Iterator[Transcript]:
        """Read a data set's rows, in order."""
        # Clips arrive grouped by file, so each transcript waits until it is next in order.
        finished, next_position = {}, 0
        with self._reader(words, **decoding) as reader:
            for position, source in self._sources_of(entries):
                finished[position] = reader.read(source)
                while next_position in finished:
                    yield finished.pop(next_position)
                    next_position += 1

    def stream(
        self, *, words: Words | None = None, **decoding: Unpack[DecodingArguments]
    ) -> Stream:
        """Start a stream, which takes live frames with their times and returns the text so far."""
        return Stream(configure_decoder(self._decoder, words, **decoding), self._hand_model)

    def replay(self, entry: Entry, prediction: Prediction) -> Replay:
        """Return a data set row's hand with the model's probabilities at each step."""
        ((_, source),) = self._sources_of([entry])
        with self._reader() as reader:
            return make_replay(self._decoder, reader.load(source), prediction)

    def first_clip(self, source: str | os.PathLike[str]) -> Clip:
        """Load and preprocess a video or a photo, or the first clip of a file or data set."""
        path = Path(source)
        if is_dataset(path) or path.is_dir():
            entries = read_entries(path)
            ((_, first),), count = self._sources_of(entries[:1]), len(entries)
        else:
            sources = self._sources_in(path, FPS, 1.0)
            first, count = sources[0], len(sources)
        if count > 1:
            logger.warning(f"{path} has {count:,} clips. This is the first.")
        with self._reader() as reader:
            return reader.load(first)

    def _reader(self, words: Words | None = None, **decoding: Unpack[DecodingArguments]) -> Reader:
        return Reader(configure_decoder(self._decoder, words, **decoding), self._hand_model)

    def _sources_in(self, path: Path, fps: float, aspect: float) -> list[Source]:
        if not has_landmarks(path):
            return [Source(path)]
        check_fps(fps)
        check_clip_lengths(path, fps)
        aspect = (is_parquet(path) and stored_aspect(path)) or aspect
        clips = read_landmark_file(path, self._decoder.architecture.reads_body)
        return [Source(path, name, clip, fps, aspect) for name, clip in clips.items()]

    def _sources_of(self, entries: Sequence[Entry]) -> Iterator[tuple[int, Source]]:
        for position, clip in read_clips(entries, self._decoder.architecture.reads_body):
            entry = entries[position]
            yield position, Source(entry.path, entry.id, clip, entry.fps, entry.aspect)
