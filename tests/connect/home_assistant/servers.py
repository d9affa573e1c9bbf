"""A real Home Assistant whose replies are recorded, and a server that plays them back."""

import gzip
import json
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute

from benchmarks.serving import free_port, wait_until
from gridhelm.connect.home_assistant.api import Api
from tests.connect.support import PAGE
from tests.test_manual import blocks

HERE = Path(__file__).parent
RECORDING = HERE / "recorded.json.gz"
RECORDED_TOKEN = "a-token-for-the-recording"


def key_of(*request):
    return json.dumps(request, sort_keys=True)


def load_recording():
    """By test: its `now`, and each request's replies in their order."""
    return json.loads(gzip.decompress(RECORDING.read_bytes()))


def save_recording(tests):
    RECORDING.write_bytes(gzip.compress(json.dumps(tests, indent=1, sort_keys=True).encode(), mtime=0))


class RecordingApi(Api):
    def __init__(self, url, token):
        super().__init__(url, token)
        self.replies = defaultdict(list)
        self._http.event_hooks["response"] = [self._keep]

    def ask(self, command):
        result = super().ask(command)
        self.replies[key_of(command)].append(result)
        return result

    def _keep(self, response):
        sent = response.request
        key = key_of(sent.url.raw_path.decode(), json.loads(sent.content or "null"))
        self.replies[key].append([response.status_code, response.read().decode()])


@contextmanager
def real(python, folder):
    """Gives its URL and a token."""
    port, (automation,) = free_port(), blocks(PAGE, "yaml")
    process = subprocess.Popen([python, "-B", HERE / "launch.py", folder, str(port), automation], env={})
    try:
        wait_until(lambda: (folder / "token").exists() or process.poll() is not None)
        yield f"http://127.0.0.1:{port}", (folder / "token").read_text()
    finally:
        process.kill()
        process.wait()


@contextmanager
def replaying(replies):
    """Gives its URL. A request that was not recorded gets 500, and the last reply to one is repeated."""

    def reply(key):
        return replies[key].pop(0) if len(replies[key]) > 1 else replies[key][0]

    async def rest(request):
        if request.headers["authorization"] != f"Bearer {RECORDED_TOKEN}":
            return Response("401: Unauthorized", 401)
        path = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        status, text = reply(key_of(path, json.loads(await request.body() or "null")))
        return Response(text, status)

    async def websocket(socket):
        await socket.accept()
        await socket.send_json({"type": "auth_required"})
        assert await socket.receive_json() == {"type": "auth", "access_token": RECORDED_TOKEN}
        await socket.send_json({"type": "auth_ok"})
        command = await socket.receive_json()
        number = command.pop("id")
        await socket.send_json(
            {"id": number, "type": "result", "success": True, "result": reply(key_of(command))}
        )
        await socket.receive()

    routes = [
        WebSocketRoute("/api/websocket", websocket),
        Route("/{path:path}", rest, methods=["GET", "POST"]),
    ]
    config = uvicorn.Config(Starlette(routes=routes), port=free_port(), log_config=None, loop="asyncio")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{config.port}"
    finally:
        server.should_exit = True
        thread.join()
