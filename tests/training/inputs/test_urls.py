import base64
import gzip
import logging
import ssl
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from s3fs import S3FileSystem

from endcap.errors import EndcapError, InputError
from endcap_training.inputs.output import output_file
from servers import tls_files

EVENTS = b"user_id,item_id\n1,a\n2,b\n,\n3,\n4,a\n5,a\n6,a\n"
ITEMS = b"item_id,title\na,Tent\nb,Stove\n"
SECRET = "hunter2/@#"
CREDENTIALS = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()
PAGES = {
    "/events.csv": (200, {}, EVENTS),
    "/items.csv": (200, {"Last-Modified": "Sun, 09 Sep 2001 01:46:40 GMT"}, ITEMS),
    "/private.csv": (200, {}, EVENTS),
    "/export": (200, {"Content-Disposition": 'attachment; filename="../../log.csv.gz"'}, gzip.compress(EVENTS)),
    "/packed.csv": (200, {"Content-Encoding": "gzip"}, gzip.compress(EVENTS)),
    "/caf%C3%A9%20log.php": (200, {"Content-Type": "text/html"}, EVENTS),
    "/moved": (302, {"Location": "/events.csv"}, b""),
    "/moved-private": (302, {"Location": "/private.csv"}, b""),
    "/unencrypted": (302, {"Location": "http://127.0.0.1:{port}/events.csv"}, b""),
    "/short.csv": (200, {"Content-Length": "1000"}, EVENTS),
    "/sign-in": (200, {"Content-Type": "text/html"}, b"<!DOCTYPE html><form>"),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, headers, body = PAGES.get(path, (404, {}, b""))
        if path == "/private.csv" and self.headers["Authorization"] != CREDENTIALS:
            status, body = 401, b""
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value.format(port=self.server.server_port))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    certificate, key = tls_files(tmp_path_factory.mktemp("tls"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.certificate = certificate
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(server, monkeypatch):
    server.requests = []
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SECRET", SECRET)
    return f"127.0.0.1:{server.server_port}"


@pytest.mark.parametrize("path", ["events.csv", "export", "packed.csv", "moved", "café log.php"])
def test_events_and_items_come_over_https(read, host, path):
    dataset = read(f"https://{host}/{path}", f"https://{host}/items.csv")
    assert dataset.user_ids == ["1", "2", "4", "5", "6"]
    assert dataset.attributes["title"] == ["Tent", "Stove"]


def test_a_download_is_as_old_as_the_server_says_or_else_new(saved_at, host):
    assert saved_at(f"https://{host}/items.csv") == 1e9
    before = time.time()
    assert before - 1e-3 <= saved_at(f"https://{host}/events.csv") <= time.time()


def test_secrets_come_from_the_environment_and_reach_no_log_or_summary(read, host, server, caplog):
    with caplog.at_level(logging.DEBUG):
        dataset = read(f"https://ann:${{SECRET}}@{host}/private.csv?token=${{SECRET}}")
    assert server.requests == [("/private.csv?token=hunter2%2F%40%23", CREDENTIALS)]
    assert f"https://{host}/private.csv line 5" in str(dataset.summary)
    assert "hunter2" not in str(dataset.summary) + caplog.text


def test_a_password_follows_no_redirect(read, host, server):
    with pytest.raises(InputError, match="a password follows no redirect"):
        read(f"https://ann:${{SECRET}}@{host}/moved-private")
    assert server.requests == [("/moved-private", CREDENTIALS), ("/private.csv", None)]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://ann:hunter2@{host}/private.csv", "answered 401"),
        ("https://{host}/nothing?token=hunter2", "answered 404"),
        ("https://{host}/short.csv?token=hunter2", "bytes early"),
        ("https://{host}/sign-in?token=hunter2", "gave a web page"),
        ("https://ann:hunter2@{host}/unencrypted", "isn't https"),
        ("https://ann:${{UNSET}}@{host}/events.csv", "no such environment variable"),
        ("https://ann:hunter2/x@{host}/events.csv", "percent-encoded"),
        ("postgresql://ann:x@hunter2#x@{host}/shop", "percent-encoded"),
        ("mysql://ann:hunter2/shop", "percent-encoded"),
        ("postgresql://ann:hunter2@{host}/shop", "is a database. Say which rows to read: --sql"),
        ("mssql://ann:hunter2@{host}/shop", "not mssql://"),
        ("s3://ann:hunter2@shop/events.csv", "s3://bucket/key"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(read, host, away_from_aws, url, message):
    with pytest.raises(InputError, match=message) as caught:
        read(url.format(host=host))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_an_unknown_certificate_is_refused(read, host, server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(InputError, match="certificate verify failed"):
        read(f"https://ann:hunter2@{host}/events.csv")
    assert not server.requests


def test_objects_prefixes_and_globs_come_from_s3(read, saved_at, bucket):
    objects = {"all/events.csv": EVENTS, "all/items.csv": ITEMS, "all/photo.jpg": b"...", "all-old/events.csv": EVENTS}
    objects |= {"days/1.csv.gz": gzip.compress(EVENTS), "days/2.csv": b"user_id,item_id\n9,c\n"}
    for key, content in objects.items():
        S3FileSystem().pipe_file(f"{bucket}/{key}", content)

    dataset = read(f"{bucket}/all")
    assert (len(dataset.events), dataset.attributes["title"]) == (5, ["Tent", "Stove"])
    assert f"{bucket}/all/events.csv line 5" in str(dataset.summary)
    assert read(f"{bucket}/days/*", f"{bucket}/all/items.csv").item_ids == ["a", "b", "c"]
    assert read(f"{bucket}/days/", sql="FROM events WHERE item_id <> 'a'").item_ids == ["b", "c"]
    assert saved_at(f"{bucket}/all/items.csv") == S3FileSystem().modified(f"{bucket}/all/items.csv").timestamp()
    with pytest.raises(InputError, match="no data file at"):
        read(f"{bucket}/nothing.csv")


def test_a_result_reaches_s3_whole_or_not_at_all(bucket):
    def write(url, fails=False):
        with output_file(url) as draft:
            draft.write_text(draft.suffix)
            if fails:
                raise InputError("It failed.")

    write(f"{bucket}/lists.csv")
    with pytest.raises(InputError):
        write(f"{bucket}/other.csv", fails=True)
    assert list(S3FileSystem().cat(f"{bucket}/*").values()) == [b".csv"]
    with pytest.raises(EndcapError, match="Can't use s3://no-such-bucket"):
        write("s3://no-such-bucket/lists.csv", fails=True)
