"""`inspect_attention`: a model's attention weights for one input."""

from pathlib import Path

from dactylo.api.load import find_model
from dactylo.api.report import check_report_path
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.files import refuse_replacing_inputs
from dactylo.introspection import Attention
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.transcriber import Transcriber
from dactylo.text.config import ClassifierManifest, member_folders


def inspect_attention(
    model: str | Path,
    source: str | Path,
    *,
    report: str | Path | None = None,
    hand_model: str | Path | None = None,
) -> list[Attention]:
    """Return a model's attention weights by layer and head, or each ensemble member's.

    `source` is a text for a text model. For fingerspelling it is a video, a landmark file or a
    data set folder, of which the first clip is taken. `report` is an HTML file to draw the maps
    in. `hand_model` is a MediaPipe `.task` file to track hands with, so that none is fetched.
    """
    folder = find_model(model)
    is_text = folder.read(Manifest).task == "text"
    if report:
        inputs = [*folder.files(), None if is_text else source, hand_model]
        refuse_replacing_inputs(Path(report), inputs)
        check_report_path(Path(report))
    require_extra("train", "Attention")
    if is_text:
        maps = _text_attention(folder, str(source))
    else:
        clip = Transcriber(folder, Path(hand_model) if hand_model else None).first_clip(source)
        from dactylo.spelling.attention import attention_map

        maps = [attention_map(folder, folder.name, clip)]
    if report:
        from dactylo.report.attention import write_attention

        write_attention(Path(report), maps, over_frames=not is_text)
    return maps


def _text_attention(folder: ModelFolder, text: str) -> list[Attention]:
    if not text.strip():
        raise DactyloError(f"{arg('source')} is empty. Give a text.")
    from dactylo.text.attention import attention_map

    names, maps = folder.read(ClassifierManifest).members or [folder.name], []
    for name, member in zip(names, member_folders(folder), strict=True):
        if attention := attention_map(member, name, text):
            maps.append(attention)
        elif len(names) > 1:
            logger.warning(f"{name} has no attention to draw.")
    if not maps:
        raise DactyloError(
            f"{folder.path} has no attention to draw. Try classify with {arg('explain', True)}."
        )
    return maps
