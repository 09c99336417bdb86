"""Sends Hermes's model calls through longhaul. Hermes still chooses each URL, login and header."""

import importlib.machinery
import importlib.util
import os
import sys

FOLDER = os.path.dirname(__file__)
PROMPT_PATH = (
    r"(?i)(/chat/completions|/responses(/compact|/input_tokens)?|/v1/messages(/count_tokens)?"
    r"|:(stream)?(generateContent|rawPredict)|:countTokens)$"
)


class AgentWatcher:
    """Finds no module, but sees this process load Hermes's agent. Other Python programs are left alone."""

    has_seen = False

    def find_spec(self, name, path=None, target=None):
        if name == "run_agent" and not self.has_seen:
            self.has_seen = True
            keep_from_commands()
            redirect()


def keep_from_commands():
    others = [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry and entry != FOLDER]
    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


def redirect():
    import json
    import re
    from pathlib import Path

    import httpcore
    import httpx

    settings = json.loads(Path(FOLDER, "redirect.json").read_text("utf-8"))
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    loopback = httpx.HTTPTransport(trust_env=False)

    def is_model_call(request):
        # Amazon's signature covers the host and the body.
        is_signed = request.headers.get("authorization", "").startswith("AWS4-")
        return request.method == "POST" and re.search(PROMPT_PATH, request.url.path) and not is_signed

    def route(url):
        """Registers the destination with the proxy, which takes no host from a model call itself."""
        registration = httpx.Request(
            "POST",
            f"{settings['origin']}/_longhaul/runs/{settings['run']}/route",
            headers={"x-longhaul-secret": Path(settings["secretFile"]).read_text("utf-8")},
            json=str(url.copy_with(query=None, userinfo=b"")),
            extensions={"timeout": httpx.Timeout(30).as_dict()},
        )
        try:
            reply = send(loopback, registration)
            reply.read()
        except httpx.TransportError as error:
            message = f"longhaul is not running at {settings['origin']}; run `longhaul restart`"
            raise httpx.ConnectError(message) from error
        if not reply.is_success:
            raise httpx.ConnectError(f"longhaul cannot route {url.host}: {reply.text}")
        return httpx.URL(settings["origin"] + reply.json()).copy_with(query=url.query or None)

    def routed(request):
        url = route(request.url)
        headers = request.headers.copy()
        headers["host"] = url.netloc.decode()
        return httpx.Request("POST", url, headers=headers, stream=request.stream, extensions=request.extensions)

    # Hermes interrupts a call by closing its own transport's sockets, so that is used unless it leads to a proxy.
    def handle_request(self, request):
        if not is_model_call(request):
            return send(self, request)
        is_direct = type(self._pool) is httpcore.ConnectionPool
        return send(self if is_direct else loopback, routed(request))

    async def handle_async_request(self, request):
        if not is_model_call(request):
            return await send_async(self, request)
        is_direct = type(self._pool) is httpcore.AsyncConnectionPool
        return await send_async(self if is_direct else httpx.AsyncHTTPTransport(trust_env=False), routed(request))

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def run_hidden_module():
    """This module hides any other of its name."""
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("LONGHAUL_PROBE"):
    print("LONGHAUL_PROBE", flush=True)
    os._exit(0)
sys.meta_path.insert(0, AgentWatcher())
run_hidden_module()
