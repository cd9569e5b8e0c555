"""Driving a stock Firefox over WebDriver BiDi. Playwright drives only a build of its own."""

import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

# With no name look-ups and no proxy, its own services reach nobody.
PREFERENCES = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n'


class Firefox:
    """One tab."""

    def __init__(self, socket):
        self._socket = socket
        self._send("session.new", capabilities={})
        self._tab = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(timeout=60))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, address):
        self._send("browsingContext.navigate", context=self._tab, url=address, wait="complete")

    def evaluate(self, expression):
        asked = f"(async () => JSON.stringify(await ({expression})))()"
        target = {"context": self._tab}
        found = self._send("script.evaluate", expression=asked, target=target, awaitPromise=True)
        assert found["type"] == "success", found
        return json.loads(found["result"].get("value", "null"))

    def press(self, key):
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self._send("input.performActions", context=self._tab, actions=[keyboard])


@contextmanager
def started(program, profile):
    (profile / "user.js").write_text(PREFERENCES)
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([program, *flags], text=True, **streams) as process:
        try:
            said = (re.search(r"ws://127\.0\.0\.1:\d+", line) for line in process.stderr)
            with connect(f"{next(filter(None, said))[0]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
