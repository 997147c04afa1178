"""What a model attends to."""

from pathlib import Path

from dactylo.api.load import find_model
from dactylo.api.report import check_report_path
from dactylo.errors import DactyloError, logger, require_extra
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
    """A model's attention by layer and head, or each of an ensemble's, drawn in `report`.

    `source` is a text for a text model. For fingerspelling it is a video, a landmark file or a
    data set folder, of which the first clip is taken.
    """
    folder = find_model(model)
    is_text = folder.read(Manifest).task == "text"
    if report:
        check_report_path(Path(report))
    require_extra("train", "Attention")
    if is_text:
        maps = _over_text(folder, str(source))
    else:
        clip = Transcriber(folder, Path(hand_model) if hand_model else None).first_clip(source)
        from dactylo.spelling.attention import attention_map

        maps = [attention_map(folder, folder.name, clip)]
    if report:
        from dactylo.report.attention import write_attention

        write_attention(Path(report), maps, over_frames=not is_text)
    return maps


def _over_text(folder: ModelFolder, text: str) -> list[Attention]:
    if not text.strip():
        raise DactyloError("--attention is empty. Give a text.")
    from dactylo.text.attention import attention_map

    names, maps = folder.read(ClassifierManifest).members or [folder.name], []
    for name, member in zip(names, member_folders(folder), strict=True):
        if found := attention_map(member, name, text):
            maps.append(found)
        elif len(names) > 1:
            logger.warning(f"{name} has no attention to draw.")
    if not maps:
        raise DactyloError(f"{folder.path} has no attention to draw. Try classify --explain.")
    return maps
