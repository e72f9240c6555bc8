"""A web server on loopback, in this process, that serves a dictionary as files and as an S3 bucket."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote
from xml.sax.saxutils import escape

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


def tag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    """Real S3 servers for tests tidy odd keys away, and do not say who asked."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        key, files = unquote(path).removeprefix("/bucket").removeprefix("/"), self.server.files
        self.server.requests.append((self.command, key, self.headers.get("Authorization", "")))
        if self.server.failure:
            return self.reply(self.server.failure, b"")
        if "list-type" in query:
            return self.reply(200, self.listing({name: value for name, [value] in parse_qs(query).items()}))
        if key not in files:
            return self.reply(404, b"")
        content, headers = files[key], self.server.marks(files[key])
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            part = content[int(span[1]) : int(span[2]) + 1]
            headers["Content-Range"] = f"bytes {span[1]}-{int(span[1]) + len(part) - 1}/{len(content)}"
            return self.reply(206, part, headers)
        return self.reply(200, content, headers)

    do_HEAD = do_GET

    def listing(self, query):
        prefix, parts = query.get("prefix", ""), {}
        encode = quote if "encoding-type" in query else lambda text: escape(text, {"\r": "&#13;"})
        for key, content in sorted(self.server.files.items()):
            folder, slash, _ = key[len(prefix) :].partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                parts[f"<CommonPrefixes><Prefix>{encode(prefix + folder)}/</Prefix></CommonPrefixes>"] = None
            elif key.startswith(prefix):
                facts = f"<Size>{len(content)}</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
                parts[f"<Contents><Key>{encode(key)}</Key>{facts}<ETag>{tag(content)}</ETag></Contents>"] = (
                    None
                )
        encoding = "<EncodingType>url</EncodingType>" if "encoding-type" in query else ""
        return f"<ListBucketResult>{encoding}{''.join(parts)}</ListBucketResult>".encode()

    def reply(self, status, content, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.failure = {}, [], None
        server.marks = lambda content: {"ETag": tag(content), "Last-Modified": DATE}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
