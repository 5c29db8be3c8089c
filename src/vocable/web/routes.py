"""The JSON API."""

import io
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response

from vocable.api.reviewing import Reviewer
from vocable.api.speech import spoken_query
from vocable.audio.decode import UnreadableAudio, listen, read_audio
from vocable.audio.encode import wav_bytes
from vocable.formats.results import result_files
from vocable.index.catalogue import Recording
from vocable.index.review import NoSuchItem, Term
from vocable.values import spans
from vocable.values.defaults import FileFormat
from vocable.values.errors import VocableError
from vocable.values.signals import Audio
from vocable.values.spans import Hit, Span
from vocable.web import schemas
from vocable.web.schemas import ChannelNumber, HitOut, Number, Score, Seconds, shown

_LONGEST_PLAYBACK = 120
_PROBLEM = {"model": schemas.Problem}
_WAV: dict[int | str, dict[str, Any]] = {200: {"content": {"audio/wav": {}}}}
_UPLOAD = {
    "requestBody": {
        "description": "An audio file. Leave it out to name a span of an indexed recording, or to give a text.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
router = APIRouter(prefix="/api", responses={400: _PROBLEM, 404: _PROBLEM})


def _reviewer(request: Request) -> Reviewer:
    reviewer: Reviewer = request.app.state.reviewer
    return reviewer


Session = Annotated[Reviewer, Depends(_reviewer)]
Top = Annotated[int, Query(ge=1, le=10_000)]


def _recording(reviewer: Reviewer, number: int) -> Recording:
    """Clients name recordings by number alone, so only indexed audio can be reached."""
    if (recording := reviewer.index.store.recordings().get(number)) is None:
        raise NoSuchItem(f"there is no recording {number}: the index has changed, so search again")
    return recording


def _on_disk(reviewer: Reviewer, number: int) -> Path:
    recording = _recording(reviewer, number)
    if not recording.is_current():
        raise NoSuchItem(f"{shown(recording.path)} has moved or changed: run `vocable index` on its folder again")
    return recording.path


async def _body(request: Request) -> bytes:
    return await request.body()


def _examples(
    reviewer: Session,
    body: Annotated[bytes, Depends(_body)],
    recording: Number | None = None,
    start: Seconds = 0,
    end: Seconds | None = None,
    channel: ChannelNumber | None = None,
    text: str | None = None,
) -> Sequence[Span | Audio]:
    from vocable.index.queries import LONGEST_SECONDS

    rate = reviewer.index.tokenizer.clock.sample_rate
    if (recording is not None) + bool(body) + (text is not None) != 1:
        raise VocableError("send an audio file as the body, or name a recording with its start and end, or give a text")
    if text is not None:
        return spoken_query(text).examples
    if recording is not None:
        return [listen(Span(_on_disk(reviewer, recording), start, end, channel), rate, LONGEST_SECONDS)]
    with tempfile.TemporaryDirectory() as folder:
        (upload := Path(folder, "upload")).write_bytes(body)
        try:
            return [listen(Span(upload, start, end, channel), rate, LONGEST_SECONDS)]
        except UnreadableAudio as error:
            raise VocableError(f"the upload {error.cause}: choose a sound or video file") from error


Examples = Annotated[Sequence[Span | Audio], Depends(_examples)]


def _listed(reviewer: Reviewer, hits: Iterable[Hit]) -> list[HitOut]:
    numbers = {recording.path: number for number, recording in reviewer.index.store.recordings().items()}
    return [
        HitOut(
            recording=numbers.get(hit.file),
            file=shown(hit.file),
            channel=hit.channel,
            start=hit.start,
            end=hit.end,
            score=round(hit.score, 6),
            accepted=hit.accepted,
        )
        for hit in hits
    ]


@router.get("/recordings")
def list_recordings(reviewer: Session, contains: str = "", limit: Top = 200) -> schemas.Recordings:
    """The indexed recordings whose path contains a text."""
    known = reviewer.index.store.recordings().items()
    found = [(number, x) for number, x in known if contains.casefold() in str(x.path).casefold()]
    rows = [
        schemas.RecordingOut(id=n, file=shown(x.path), seconds=x.seconds, channels=x.channels) for n, x in found[:limit]
    ]
    return schemas.Recordings(count=len(found), seconds=sum(x.seconds for _, x in found), recordings=rows)


@router.get("/recordings/{recording}/audio", response_class=Response, responses=_WAV)
def play_recording(
    reviewer: Session, recording: Number, start: Seconds, end: Seconds, channel: ChannelNumber = 1
) -> Response:
    """Up to two minutes of one channel, at the recording's own rate."""
    if end - start > _LONGEST_PLAYBACK:
        raise VocableError(f"ask for at most {_LONGEST_PLAYBACK} s at a time")
    span = Span(_on_disk(reviewer, recording), start, end, channel)
    audio = read_audio(span, None, _recording(reviewer, recording).seconds)
    return Response(wav_bytes(audio), media_type="audio/wav")


@router.post("/search", openapi_extra=_UPLOAD)
def search(reviewer: Session, examples: Examples, top: Top = 1000, min_score: Score | None = None) -> list[HitOut]:
    """Search once, and save nothing."""
    return _listed(reviewer, reviewer.index.search(spans.Query("", tuple(examples)), top, min_score))


@router.get("/terms")
def list_terms(reviewer: Session) -> list[Term]:
    return reviewer.terms()


@router.post("/terms", openapi_extra=_UPLOAD)
def add_example(reviewer: Session, name: str, examples: Examples) -> Term:
    """Add a spoken example to the term of this name, which is made if it is new."""
    *_, number = (reviewer.add_example(name, example) for example in examples)
    return next(term for term in reviewer.terms() if term.id == number)


@router.patch("/terms/{term}", status_code=204)
def rename_term(reviewer: Session, term: Number, change: schemas.NameIn) -> None:
    reviewer.saved.rename(term, change.name)


@router.delete("/terms/{term}", status_code=204)
def delete_term(reviewer: Session, term: Number) -> None:
    """Its examples and decisions go too."""
    reviewer.saved.delete(term)


@router.get("/terms/{term}/examples/{example}", response_class=Response, responses=_WAV)
def play_example(reviewer: Session, term: Number, example: Number) -> Response:
    if (wav := reviewer.saved.examples(term)[1].get(example)) is None:
        raise NoSuchItem(f"term {term} has no example {example}")
    return Response(wav, media_type="audio/wav")


@router.delete("/terms/{term}/examples/{example}", status_code=204)
def remove_example(reviewer: Session, term: Number, example: Number) -> None:
    reviewer.saved.remove_example(term, example)


@router.get("/terms/{term}/hits")
def term_hits(reviewer: Session, term: Number, top: Top = 1000, min_score: Score | None = None) -> list[HitOut]:
    """Every decided hit, then the best `top` undecided ones. Accepted hits sharpen the query."""
    return _listed(reviewer, reviewer.hits(term, top, min_score))


@router.put("/terms/{term}/decisions", status_code=204)
def decide(reviewer: Session, term: Number, decision: schemas.DecisionIn) -> None:
    """Accept or reject a hit. This replaces any decision on the same utterance."""
    recording = _recording(reviewer, decision.recording)
    if not decision.start < decision.end <= recording.seconds + 0.001 or decision.channel > recording.channels:
        raise VocableError("that span does not lie in the recording")
    hit = Hit("", recording.path, decision.channel, decision.start, decision.end, decision.score)
    reviewer.decide(term, hit, decision.accepted)


@router.get("/export", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
def export(
    reviewer: Session, form: Annotated[FileFormat, Query(alias="format")], term: Number | None = None
) -> Response:
    """The accepted hits of one term or of all: one file, or a ZIP file if there are several."""
    if not (hits := reviewer.accepted(term)):
        raise VocableError("there is nothing to export yet: accept some hits first")
    files = result_files(hits, form, reviewer.index.lengths())
    if len(files) == 1:
        [(path, render)] = files.items()
        name, data = path.name, render(None)
    else:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, render in files.items():
                archive.writestr(path.as_posix(), render(None))
        name, data = f"hits-{form}.zip", packed.getvalue()
    disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(data, media_type="application/octet-stream", headers=disposition)
