"""The JSON API."""

import io
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from serving import served
from speech import ARCHIVE, CARDS, FORWARD, MIN_SCORE, TALK, at, forwards, run, save, word_in

from vocable import Index, Reviewer, Span, read_audio
from vocable.api.demo import QUERY
from vocable.web import server
from vocable.web.guard import MOST_UPLOAD_BYTES

WORD = FORWARD.read_bytes()


def connect(index, **options):
    return TestClient(server.create_app(index, **options), "http://127.0.0.1:8642")


@pytest.fixture
def client(own_prompts):
    return connect(own_prompts)


def add_term(client, name="forward"):
    return f"/api/terms/{client.post('/api/terms', params={'name': name}, content=WORD).json()['id']}"


def decide(client, term, hit, accepted):
    assert client.put(f"{term}/decisions", json=hit | {"accepted": accepted}).status_code == 204


def test_search_gives_the_librarys_hits(client, prompts):
    hits = client.post(f"/api/search?min_score={MIN_SCORE}", content=WORD).json()
    assert [(x["file"], x["start"], x["score"]) for x in hits] == [
        (str(x.file), x.start, round(x.score, 6)) for x in forwards(prompts)
    ]
    span = {key: hits[0][key] for key in ("recording", "start", "end")}
    assert span["recording"] in [x["recording"] for x in client.post("/api/search", params=span).json()]


def test_a_typed_word_is_searched_and_becomes_a_term(client):
    hits = client.post("/api/search?text=forward&top=4&min_score=0").json()
    assert sorted(hit["file"][-7:-5] for hit in hits) == ["02", "03", "09", "12"]
    assert len(client.post("/api/terms?name=forward&text=forward").json()["examples"]) == 4
    assert client.post("/api/search?text=...").status_code == 400


def test_a_hit_plays_its_own_sound(client, tmp_path):
    hit = client.post(f"/api/search?min_score={MIN_SCORE}", content=WORD).json()[0]
    response = client.get(
        f"/api/recordings/{hit['recording']}/audio", params={"start": hit["start"], "end": hit["end"]}
    )
    (tmp_path / "hit.wav").write_bytes(response.content)
    expected = read_audio(Span(ARCHIVE / hit["file"], hit["start"], hit["end"]), None).samples
    np.testing.assert_allclose(read_audio(Span(tmp_path / "hit.wav"), None).samples, expected, atol=1e-3)


def test_decisions_replace_each_other_and_can_be_taken_back(client):
    term = add_term(client)
    first, second, *rest = client.get(f"{term}/hits?min_score={MIN_SCORE}").json()
    decide(client, term, first, False)
    decide(client, term, first | {"start": first["start"] + 0.04}, True)
    decide(client, term, second, False)
    assert [hit["accepted"] for hit in client.get(f"{term}/hits?min_score={MIN_SCORE}").json()] == [True, False] + [
        None
    ] * len(rest)
    decide(client, term, second, None)
    assert [(x["accepted"], x["rejected"]) for x in client.get("/api/terms").json()] == [(1, 0)]


def test_accepted_hits_sharpen_the_query(own_prompts):
    reviewer = Reviewer(own_prompts)
    term = reviewer.add_example("forward", Span(QUERY))  # in another voice than the archive
    before = reviewer.hits(term, 4, 0)
    reviewer.decide(term, before[0], True)
    after = {hit.file: hit.score for hit in reviewer.hits(term, None, MIN_SCORE) if hit.accepted is None}
    assert all(after[hit.file] > hit.score for hit in before[1:])


@pytest.mark.parametrize("count", [8, 9, 17, 25])
def test_at_most_eight_hits_join_the_examples(index, tmp_path, monkeypatch, count):
    index.add(save(tmp_path / "a.wav", np.tile(TALK, 8)))
    term = (reviewer := Reviewer(index)).add_example("forward", Span(QUERY))
    for hit in reviewer.hits(term, count, 0):
        reviewer.decide(term, hit, True)
    asked = []
    monkeypatch.setattr(index, "search", lambda query, *_: asked.extend(query.examples) or [])
    assert len(reviewer.hits(term)) == count
    assert 5 <= len(asked) - 1 <= 8


def test_decisions_survive_moves_changes_and_removal(index, tmp_path):
    index.add(save(tmp_path / "old" / "a.wav", TALK))
    term = add_term(client := connect(index))
    decide(client, term, client.get(f"{term}/hits?min_score={MIN_SCORE}").json()[0], True)

    def verdicts():
        return [
            (x["file"], x["accepted"])
            for x in connect(Index(index.folder)).get(f"{term}/hits?min_score={MIN_SCORE}").json()
        ]

    moved = (tmp_path / "old").rename(tmp_path / "new") / "a.wav"
    hit = client.get(f"{term}/hits?min_score={MIN_SCORE}").json()[0]
    assert "has moved" in client.get(f"/api/recordings/{hit['recording']}/audio?start=0&end=1").json()["detail"]
    index.add(moved)
    assert verdicts() == [(str(moved), True), (str(moved), None)]
    index.add(save(moved, np.concatenate([TALK, TALK[:8000]])))
    assert verdicts() == [(str(moved), True), (str(moved), None)]
    index.add(CARDS)
    index.remove(moved)
    index.add(moved)
    assert [x for x in verdicts() if x[0] == str(moved)] == [(str(moved), True), (str(moved), None)]


def test_a_decision_stays_with_its_sound(index, tmp_path):
    talk = save(tmp_path / "audio" / "talk.wav", TALK)
    index.add(talk)
    reviewer = Reviewer(index)
    term = reviewer.add_example("forward", Span(FORWARD))
    reviewer.decide(term, hit := replace(reviewer.hits(term, None, MIN_SCORE)[0], accepted=True), True)
    index.add(backup := shutil.copy(talk, tmp_path / "backup.wav"))
    index.add(save(talk, 0.5 * TALK, "pcm_mulaw", 22050))
    assert reviewer.accepted() == [hit]
    index.remove(backup)
    index.add(save(talk, np.roll(TALK, 20_000)))
    assert reviewer.accepted() == []
    index.add(save(talk, TALK))
    assert reviewer.accepted() == [hit]


def test_export_by_http_and_by_command(client, own_prompts):
    assert "accept some hits" in client.get("/api/export?format=eaf").json()["detail"]
    term = add_term(client, "=1+1")
    hits = sorted(client.get(f"{term}/hits?min_score={MIN_SCORE}").json(), key=lambda hit: hit["file"])
    for hit, accepted in zip(hits, (True, True, False), strict=False):
        decide(client, term, hit, accepted)
    with zipfile.ZipFile(io.BytesIO(client.get("/api/export?format=textgrid").content)) as archive:
        assert archive.namelist() == ["prompt02.hits.TextGrid", "prompt03.hits.TextGrid"]
    table = client.get("/api/export?format=tsv").text
    assert table == run("export", "--index", own_prompts.folder, "--format", "tsv").stdout
    query, _, _, start, end, _ = table.splitlines()[1].split("\t")
    word = word_in("prompt02", "forward")
    assert (query, (float(start), float(end))) == ("'=1+1", at((word.start, word.end)))


def test_terms_are_renamed_extended_and_deleted(client):
    term, other = add_term(client), add_term(client, "other")
    assert add_term(client, " forward ") == term
    assert client.patch(term, json={"name": "other"}).status_code == 400
    assert client.patch(term, json={"name": "ʔa"}).status_code == 204
    assert [client.delete(f"{term}/examples/{number}").status_code for number in (2, 1, 3)] == [404, 204, 400]
    assert client.delete(other).status_code == 204
    assert [(x["name"], x["examples"]) for x in client.get("/api/terms").json()] == [("ʔa", [3])]


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/api/terms", {"headers": {"Host": "elsewhere.example"}}, 403),
        ("GET", "/", {"headers": {"Host": "localhost.elsewhere.example:8642"}}, 403),
        ("GET", "/api/terms", {"headers": {"Host": "[bad"}}, 403),
        ("POST", "/api/search", {"headers": {"Origin": "http://elsewhere.example"}, "content": WORD}, 403),
        ("POST", "/api/search", {"headers": {"Origin": "http://127.0.0.1:9999"}, "content": WORD}, 403),
        ("POST", "/api/search", {"headers": {"Origin": "null"}, "content": WORD}, 403),
        ("GET", "/api/terms", {"headers": {"Sec-Fetch-Site": "cross-site"}}, 403),
        ("GET", "/api/terms", {"headers": {"Host": "localhost:1", "Origin": "http://localhost:1"}}, 200),
        ("POST", "/api/search", {"content": b"not audio"}, 400),
        ("POST", "/api/search", {}, 400),
        ("POST", "/api/terms?name=+", {"content": WORD}, 400),
        ("GET", "/api/recordings/99/audio?start=0&end=1", {}, 404),
        ("GET", f"/api/recordings/{2**70}/audio?start=0&end=1", {}, 422),
        ("GET", "/api/recordings/1/audio?start=nan&end=1", {}, 422),
        ("GET", "/api/recordings/1/audio?start=0&end=9999", {}, 400),
        ("GET", "/api/recordings/1/audio?start=0&end=1&channel=2", {}, 400),
        ("PATCH", "/api/terms/1", {"content": b"\xe9"}, 422),
        ("GET", "/..%2Fserver.py", {}, 404),
        ("GET", "/api/terms/5/hits", {}, 404),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_requests_that_are_refused(client, method, path, options, status):
    assert client.request(method, path, **options).status_code == status


def test_uploads_are_capped_with_or_without_a_stated_length(client):
    assert client.post("/api/search", content=bytes(MOST_UPLOAD_BYTES + 1)).status_code == 413
    assert client.post("/api/search", content=iter([bytes(MOST_UPLOAD_BYTES + 1)])).status_code == 413


def test_beyond_loopback_there_is_always_a_token(own_prompts, monkeypatch, capsys):
    """The listener is swapped for one on loopback, so nothing is opened to the network."""
    create_server, apps = server.socket.create_server, []
    monkeypatch.setattr(server.socket, "create_server", lambda *_, **__: create_server(("127.0.0.1", 0)))
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda self, _: apps.append(self.config.app))
    server.serve(own_prompts, "0.0.0.0", names=["archive.example"])
    token = capsys.readouterr().err.split("#token=")[1].split()[0]
    client = TestClient(apps[0], "http://archive.example")

    def status(**headers):
        return client.get("/api/terms", headers=headers).status_code

    assert (status(), status(Authorization="Bearer wrong"), status(Authorization=f"Bearer {token}")) == (401, 401, 200)
    assert status(Authorization=f"Bearer {token}", Host="elsewhere.example") == 403


def test_the_description_lists_the_routes(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert "application/octet-stream" in paths["/api/search"]["post"]["requestBody"]["content"]
    assert {"/api/terms/{term}/decisions", "/api/export"} <= set(paths)


def test_eight_clients_get_the_hits_of_one(own_prompts, tmp_path):
    own_prompts.add(shutil.copytree(CARDS, tmp_path / "cards"))
    queries = [WORD, *(file.read_bytes() for file in sorted(CARDS.iterdir())[:3])]
    with served(own_prompts.folder) as address, httpx.Client(base_url=address, trust_env=False, timeout=60) as client:

        def ask(query):
            return client.post("api/search?min_score=0&top=10", content=query).raise_for_status().json()

        alone = list(map(ask, queries))
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(ask, queries * 16)) == alone * 16
