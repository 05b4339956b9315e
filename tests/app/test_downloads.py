"""HEAD, conditional requests and ranges, as download tools and caches use them."""

import pytest

from tests.app.answers import detail_of, ended, submit
from tests.app.models import ENDLESS


@pytest.fixture(scope="module")
def client(pool_server):
    return pool_server.client


@pytest.fixture(scope="module")
def job(client):
    ended(client, url := submit(client))
    return url


@pytest.mark.parametrize("path", ["/", "/healthz", "/v1/passes", "{}", "{}/model", "{}/bundle", "{}/report", "{}/x"])
def test_head_says_what_get_says(client, job, path):
    head, get = client.head(path.format(job)), client.get(path.format(job))
    assert (head.status_code, head.content) == (get.status_code, b"")
    for name in ("Content-Type", "Content-Length", "Content-Disposition", "ETag", "Accept-Ranges"):
        assert head.headers.get(name) == get.headers.get(name)


def test_head_does_not_wait_for_an_event_stream(client):
    url = submit(client, ENDLESS)
    assert client.head(f"{url}/events").status_code == 200
    assert client.delete(url).status_code == 204


@pytest.mark.parametrize("result", ["model", "files/model.onnx", "bundle", "report", "report.html"])
def test_what_is_held_already_is_not_sent_again(client, job, result):
    etag = client.get(url := f"{job}/{result}").headers["ETag"]
    again = client.get(url, headers={"If-None-Match": f'"other", {etag}'})
    assert (again.status_code, again.content, again.headers["ETag"]) == (304, b"", etag)
    assert client.get(url, headers={"If-None-Match": '"other"'}).status_code == 200


@pytest.mark.parametrize(
    ("asked", "part"),
    [("0-9", slice(10)), ("10-", slice(10, None)), ("-7", slice(-7, None)), ("5-999999", slice(5, None))],
)
def test_range_gives_that_part(client, job, asked, part):
    whole = client.get(f"{job}/model")
    response = client.get(f"{job}/model", headers={"Range": f"bytes={asked}", "If-Range": whole.headers["ETag"]})
    offsets = range(len(whole.content))[part]
    assert (whole.headers["Accept-Ranges"], response.status_code) == ("bytes", 206)
    assert response.content == whole.content[part]
    assert response.headers["Content-Range"] == f"bytes {offsets[0]}-{offsets[-1]}/{len(whole.content)}"


def test_range_past_the_end_is_a_416_that_gives_the_size(client, job):
    size = len(client.get(f"{job}/model").content)
    for asked in (f"{size}-", "-0"):
        response = client.get(f"{job}/model", headers={"Range": f"bytes={asked}"})
        detail_of(response, 416, "range-not-satisfiable")
        assert response.headers["Content-Range"] == f"bytes */{size}"


@pytest.mark.parametrize(
    "headers",
    [
        {"Range": "bytes=9-0"},
        {"Range": "bytes=0-1,5-6"},
        {"Range": "lines=0-1"},
        {"Range": "bytes=1-", "If-Range": '"x"'},
    ],
)
def test_other_ranges_give_the_whole_file(client, job, headers):
    response = client.get(f"{job}/model", headers=headers)
    assert (response.status_code, response.content) == (200, client.get(f"{job}/model").content)
