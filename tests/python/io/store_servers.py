"""Servers on loopback for the real clients of each store. All serve the files of a local folder.

A server logs each request as a "list", "stat", "read" or "write", and first asks `fault` what is
to go wrong with it: "busy", "denied", "drop", "short", "no bucket", or nothing.
"""

import asyncio
import base64
import collections
import contextlib
import hashlib
import json
import logging
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


class Server:
    def __init__(self, root):
        self.root = root
        self.reset()
        self.port = self.start()

    def reset(self):
        self.requests = collections.Counter()
        self.fault = lambda kind, name: None
        self.retry_after = None

    def note(self, kind, name):
        self.requests[kind] += 1
        return self.fault(kind, name)

    def spoil(self, kind, *faults, name=""):
        """The next requests of a kind meet these faults. Gives those that are still to come."""
        left = list(faults)

        def fault(seen, path):
            with contextlib.suppress(IndexError):
                return left.pop(0) if seen == kind and name in path else None

        self.fault = fault
        return left

    def url(self, path):
        return f"{self.top}/{path}"

    @property
    def options(self):
        return self.options_at(self.port)


def in_background(serve):
    threading.Thread(target=serve, daemon=True).start()


# ---- Over HTTP ----


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        self.where, self.query = unquote(url.path), dict(parse_qsl(url.query, True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        store = self.server.store
        kind, name = store.route(self)
        fault = store.note(kind, name)
        if fault == "drop":
            self.close_connection = True
            return
        if fault in (None, "short"):
            status, body, headers = getattr(store, kind)(self, name)
        else:
            status, body, headers = store.refusal(fault)
            headers |= {"Retry-After": store.retry_after} if store.retry_after else {}
        body = json.dumps(body) if isinstance(body, dict | list) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for header, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(header, value)
        self.end_headers()
        self.close_connection = fault == "short"
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault == "short" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        pass  # A client that hung up.


class HttpServer(Server):
    STATUS = (
        ("busy", 503),
        ("denied", 403),
        ("no bucket", 404),
        ("missing", 404),
        ("changed", 412),
    )

    def start(self):
        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.listener.store, self.parts = self, collections.defaultdict(bytes)
        in_background(lambda: self.listener.serve_forever(0.02))
        return self.listener.server_port

    def stop(self):
        self.listener.shutdown()
        self.listener.server_close()

    def refusal(self, fault):
        return dict(self.STATUS)[fault], "", {}

    def size(self, name):
        return (self.root / name).stat().st_size

    def version(self, name):
        return str((self.root / name).stat().st_mtime_ns)

    def entries(self, prefix, delimiter):
        """The files and the folders that a listing gives."""
        paths = (path for path in self.root.rglob("*") if path.is_file())
        names = sorted(str(path.relative_to(self.root)) for path in paths)
        names = [name for name in names if name.startswith(prefix)]
        deep = [name for name in names if delimiter and "/" in name[len(prefix) :]]
        folders = {name[: name.index("/", len(prefix)) + 1] for name in deep}
        return [name for name in names if name not in deep], sorted(folders)

    def read(self, request, name, header="Range", **headers):
        if not (self.root / name).is_file():
            return self.refusal("missing")
        tag = f'"{self.version(name)}"'
        if request.headers.get("If-Match", tag) != tag:
            return self.refusal("changed")
        return self.part(request, (self.root / name).read_bytes(), header, ETag=tag, **headers)

    def part(self, request, data, header="Range", **headers):
        headers["Last-Modified"] = DATE
        if request.command == "HEAD":
            return 200, data, headers
        first, last = map(int, re.findall(r"\d+", request.headers[header]))  # Never the whole.
        body = data[first : last + 1]
        headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
        return 206, body, headers

    def put(self, name, data):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(data)


class Web(HttpServer):
    """As a presigned URL is served: for GET alone, and only if the query is spelled as it was."""

    QUERY = "?Signature=a%2Fb%7Ec"
    options = None

    def url(self, path):
        return f"http://127.0.0.1:{self.port}/{quote(path, '/=')}{self.QUERY}"

    def route(self, request):
        return "stat" if request.headers.get("Range") == "bytes=0-0" else "read", request.where[1:]

    def read(self, request, name):
        is_signed = request.command == "GET" and request.path.endswith(self.QUERY)
        return super().read(request, name) if is_signed else self.refusal("denied")

    stat = read


class S3(HttpServer):
    top = "s3://box"

    def options_at(self, port):
        return {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{port}"}

    def route(self, request):
        name = request.where.removeprefix("/box").lstrip("/")
        if version := request.query.get("versionId"):
            name = f"versions/{version}/{name}"
        kind = {"GET": "read" if name else "list", "HEAD": "stat"}.get(request.command, "write")
        return kind, name or request.query.get("prefix", "")

    def refusal(self, fault):
        code = {"busy": "SlowDown", "denied": "AccessDenied", "no bucket": "NoSuchBucket"}
        code |= {"missing": "NoSuchKey", "changed": "PreconditionFailed"}
        text = f"<Error><Code>{code[fault]}</Code><Message>No.</Message></Error>"
        return dict(self.STATUS)[fault], text, {}

    stat = HttpServer.read

    def list(self, request, prefix):
        files, folders = self.entries(prefix, request.query.get("delimiter"))
        items = [f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders]
        items += [
            f"<Contents><Key>{escape(name)}</Key><Size>{self.size(name)}</Size>"
            f'<ETag>"{self.version(name)}"</ETag></Contents>'
            for name in files
        ]
        return 200, f"<ListBucketResult>{''.join(items)}</ListBucketResult>", {}

    def write(self, request, name):
        if "delete" in request.query:
            for key in re.findall("<Key>(.*?)<", request.body.decode()):
                (self.root / key).unlink(missing_ok=True)
            return 200, "<DeleteResult/>", {}
        if request.command == "DELETE":
            (self.root / name).unlink(missing_ok=True)
        elif "uploads" in request.query:
            return 200, "<Result><UploadId>1</UploadId></Result>", {}
        elif "partNumber" in request.query:
            self.parts[name] += request.body
        else:
            self.put(name, self.parts.pop(name) if "uploadId" in request.query else request.body)
        return 200, "<Result/>" if request.command == "POST" else "", {"ETag": '"new"'}


class GCS(HttpServer):
    top = "gs://box"
    edits = 0  # Of metadata, which change the ETag and not the generation.

    def options_at(self, port):
        return {"token": "anon", "project": "none", "endpoint_url": f"http://127.0.0.1:{port}"}

    def route(self, request):
        name = request.where.partition("/b/box/o/")[2]
        if (self.root / (kept := f"versions/{request.query.get('generation')}/{name}")).is_file():
            name = kept
        if request.command != "GET":
            return "write", name
        kind = "read" if request.query.get("alt") == "media" else "stat" if name else "list"
        return kind, name or request.query.get("prefix", "")

    def refusal(self, fault):
        status = dict(self.STATUS)[fault]
        words = "The specified bucket does not exist." if fault == "no bucket" else "No."
        return status, {"error": {"code": status, "message": words}}, {}

    def version(self, name):
        return name.split("/")[1] if name.startswith("versions/") else super().version(name)

    def resource(self, name):
        version = self.version(name)
        about = {"name": name, "bucket": "box", "size": str(self.size(name))}
        return about | {"generation": version, "etag": f"{version}.{self.edits}"}

    def stat(self, request, name):
        is_there = (self.root / name).is_file()
        return (200, self.resource(name), {}) if is_there else self.refusal("missing")

    def read(self, request, name):
        if (self.root / name).is_file() and request.query["generation"] != self.version(name):
            return self.refusal("missing")
        return super().read(request, name)

    def list(self, request, prefix):
        files, folders = self.entries(prefix, request.query.get("delimiter"))
        return 200, {"items": [self.resource(name) for name in files], "prefixes": folders}, {}

    def write(self, request, name):
        if request.command == "DELETE":
            (self.root / name).unlink(missing_ok=True)
            return 204, "", {}
        if not (name := request.query.get("upload_id")):
            name = quote(request.query.get("name") or json.loads(request.body)["name"])
            return 200, "", {"Location": f"http://127.0.0.1:{self.port}/up?upload_id={name}"}
        self.parts[name] += request.body
        if request.headers["Content-Range"].endswith("/*"):
            return 308, "", {"Range": f"bytes=0-{len(self.parts[name]) - 1}"}
        self.put(name, self.parts.pop(name))
        return 200, self.resource(name), {}


class Azure(HttpServer):
    top = "abfs://box"

    def options_at(self, port):
        account = f"AccountName=me;AccountKey={base64.b64encode(b'dummy' * 8).decode()}"
        return {"connection_string": f"{account};BlobEndpoint=http://127.0.0.1:{port}/me;"}

    def route(self, request):
        name = request.where.removeprefix("/me/box").lstrip("/")
        if version := request.query.get("versionid"):
            name = f"versions/{version}/{name}"
        if request.query.get("comp") == "list":
            return "list", request.query.get("prefix", "")
        return {"GET": "read", "HEAD": "stat"}.get(request.command, "write"), name

    def refusal(self, fault):
        code = {"busy": "ServerBusy", "denied": "AuthorizationFailure", "missing": "BlobNotFound"}
        code |= {"no bucket": "ContainerNotFound", "changed": "ConditionNotMet"}
        return dict(self.STATUS)[fault], "", {"x-ms-error-code": code[fault]}

    def read(self, request, name):
        if not name:
            return 200, "", {"ETag": '"box"', "Last-Modified": DATE}
        return super().read(request, name, "x-ms-range", **{"x-ms-blob-type": "BlockBlob"})

    stat = read

    def list(self, request, prefix):
        files, folders = self.entries(prefix, request.query.get("delimiter"))
        items = [f"<BlobPrefix><Name>{name}</Name></BlobPrefix>" for name in folders]
        items += [
            f"<Blob><Name>{escape(name)}</Name><Properties><Etag>{self.version(name)}</Etag>"
            f"<Content-Length>{self.size(name)}</Content-Length><BlobType>BlockBlob</BlobType>"
            "</Properties></Blob>"
            for name in files
        ]
        top = '<EnumerationResults ServiceEndpoint="" ContainerName="box">'
        text = f"{top}<Blobs>{''.join(items)}</Blobs><NextMarker/></EnumerationResults>"
        return 200, text, {"Content-Type": "application/xml"}

    def write(self, request, name):
        if request.command == "DELETE":
            (self.root / name).unlink(missing_ok=True)
            return 202, "", {}
        if request.query.get("comp") == "block":
            self.parts[request.query["blockid"]] = request.body
        else:
            blocks = re.findall("<Latest>(.*?)<", request.body.decode(errors="replace"))
            self.put(name, b"".join(map(self.parts.pop, blocks)))
        return 201, "", {"ETag": '"new"', "Last-Modified": DATE}


class Hub(HttpServer):
    """Commits the folder whenever it is asked for the latest commit, and keeps the old ones.

    It redirects a read ("stat") to a second port, which stands for the content network.
    """

    top = "hf://datasets/org/set"

    def start(self):
        self.commits, self.signature = {}, 0
        self.network = Listener(("127.0.0.1", 0), Handler)
        self.network.store = self
        in_background(lambda: self.network.serve_forever(0.02))
        return super().start()

    def stop(self):
        self.network.shutdown()
        self.network.server_close()
        super().stop()

    def options_at(self, port):
        return {"endpoint": f"http://127.0.0.1:{port}", "token": False}

    def route(self, request):
        found = re.search("/(tree|resolve|content)/([^/]+)/?(.*)", request.where)
        step, request.commit, name = found.groups() if found else (None, None, "")
        return {"resolve": "stat", "content": "read"}.get(step, "list"), name

    def refusal(self, fault):
        code = {"no bucket": "RepoNotFound", "missing": "EntryNotFound"}.get(fault, "")
        return 429 if fault == "busy" else dict(self.STATUS)[fault], {}, {"X-Error-Code": code}

    def list(self, request, folder):
        if not request.commit:
            files = {name: (self.root / name).read_bytes() for name in self.entries("", "")[0]}
            commit = hashlib.sha1(repr([(n, self.version(n)) for n in files]).encode()).hexdigest()
            self.commits[commit] = files
            return 200, {"id": "org/set", "sha": commit}, {}
        prefix, items = f"{folder}/".lstrip("/"), {}
        for name, data in self.commits[request.commit].items():
            if not name.startswith(prefix):
                continue
            if "/" in name[len(prefix) :] and request.query["recursive"].lower() != "true":
                name = name[: name.index("/", len(prefix))]
                items[name] = {"type": "directory", "path": name, "oid": "0"}
            else:
                oid = hashlib.sha1(data).hexdigest()
                items[name] = {"type": "file", "path": name, "size": len(data), "oid": oid}
        return (200, list(items.values()), {}) if items else self.refusal("missing")

    def stat(self, request, name):
        place = f"{self.network.server_port}/content/{request.commit}/{quote(name)}"
        return 302, "", {"Location": f"http://127.0.0.1:{place}?signature={self.signature}"}

    def read(self, request, name):
        if request.query["signature"] != str(self.signature):
            return self.refusal("denied")
        return self.part(request, self.commits[request.commit][name])


# ---- Over sessions ----


class SessionServer(Server):
    def url(self, path):
        return f"{self.protocol}://me:dummy@127.0.0.1:{self.port}/{path}"


class FTP(SessionServer):
    protocol = "ftp"
    options = None

    def start(self):
        from pyftpdlib.authorizers import DummyAuthorizer
        from pyftpdlib.handlers import FTPHandler
        from pyftpdlib.servers import ThreadedFTPServer

        logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
        store = self

        class Session(FTPHandler):
            authorizer = DummyAuthorizer()
            auth_failed_timeout = 0

            def process_command(self, command, *arguments, **options):
                kind = {"RETR": "read", "MLSD": "list"}.get(command)
                fault = kind and store.note(kind, arguments[0])
                if fault in ("drop", "short"):
                    self.close()
                elif fault:
                    self.respond({"busy": "450 Busy.", "denied": "550 No."}[fault])
                else:
                    super().process_command(command, *arguments, **options)

        Session.authorizer.add_user("me", "dummy", str(self.root), perm="elradfmw")
        self.server = ThreadedFTPServer(("127.0.0.1", 0), Session)
        in_background(lambda: self.server.serve_forever(0.05, handle_exit=False))
        return self.server.address[1]

    def stop(self):
        self.server.close_all()


class SFTP(SessionServer):
    protocol = "sftp"

    def options_at(self, port):
        return {"look_for_keys": False, "allow_agent": False}

    def start(self):
        import asyncssh

        store = self

        class Login(asyncssh.SSHServer):
            def password_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return password == "dummy"

        class Session(asyncssh.SFTPServer):
            def __init__(self, channel):
                super().__init__(channel, chroot=bytes(store.root))

            async def meet(self, kind, path):
                fault = await asyncio.to_thread(store.note, kind, path.decode())
                if fault in ("drop", "short"):
                    self.connection.abort()
                elif fault:
                    refusals = {"busy": asyncssh.SFTPFailure}
                    raise refusals.get(fault, asyncssh.SFTPPermissionDenied)("No.")

            async def open(self, path, flags, attributes):
                await self.meet("write" if flags & asyncssh.FXF_WRITE else "read", path)
                return super().open(path, flags, attributes)

            async def scandir(self, path):
                await self.meet("list", path)
                async for entry in super().scandir(path):
                    yield entry

        async def listen():
            keys = [asyncssh.generate_private_key("ssh-ed25519")]
            parts = {"server_factory": Login, "sftp_factory": Session, "server_host_keys": keys}
            return await asyncssh.listen("127.0.0.1", 0, config=None, **parts)

        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(listen())
        in_background(self.loop.run_forever)
        return self.server.get_port()

    def stop(self):
        self.loop.call_soon_threadsafe(self.server.close)


@contextlib.contextmanager
def closed_port():
    """A port on which nothing listens, and which nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def empty(folder):
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


SERVERS = {"s3": S3, "gcs": GCS, "azure": Azure, "hub": Hub, "web": Web, "ftp": FTP, "sftp": SFTP}
