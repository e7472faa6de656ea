"""Asking for preferences on a page that only this machine can reach, and that no other site can post to."""

import logging
import math
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import flask
from werkzeug.serving import make_server

from rlx.core.errors import InputError, RlxError
from rlx.data.questions import CHOICES, Desk
from rlx.data.record import Footage
from rlx.envs.task import Task
from rlx.labeling.studio import Clip, Studio
from rlx.report.summaries import number

HOST = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
STALE = "That question was stale, so nothing was changed. Is another tab open? This is the current one."
POLICY_SHARE = 0.2
"""Of the time, at most, goes to drawing the policy."""
SWITCH_INTERVAL = 2e-4
"""Drawing gives up Python's lock several times a frame. Beside a busy thread, it would wait 5 ms for it each time."""
LONGEST_POLL = 2
"""Seconds in which an open page is sure to ask for the state."""
log = logging.getLogger(__name__)


class Page:
    """Requests never draw. One thread does, ahead of need, since a renderer must stay on the thread that made it."""

    def __init__(self, desk: Desk, studio: Studio) -> None:
        self.desk, self.studio, self.token = desk, studio, secrets.token_urlsafe(16)
        self.ready: dict[str, list[Clip | None]] = {}
        self.policy: tuple[Footage, Clip] | None = None
        self.turn, self.lock = 0, threading.Lock()
        """Each answer and undo is a turn. A tab that has missed one is stale."""
        self.trouble, self.last_seen, self.policy_due = "", -math.inf, 0.0
        self.closing, self.told = threading.Event(), threading.Event()

    def draw_ahead(self) -> None:
        while not self.closing.is_set():
            try:
                if not self._draw_next():
                    self.closing.wait(0.05)
            except CancelledError:
                continue
            except Exception as error:  # the questions go on, and the person must learn why nothing shows
                trouble = f"A clip could not be drawn: {error}"
                if trouble != self.trouble:
                    log.warning(trouble)
                self.trouble = trouble
                self.closing.wait(1)

    def _draw_next(self) -> bool:
        questions, began = self.desk.questions(), time.monotonic()
        missing = [each for each in questions if each.id not in self.ready]
        urgent = any(each.id not in self.ready for each in questions[:2])
        policy = None if urgent or began < self.policy_due else self.desk.progress().policy
        new_policy = policy and not (self.policy and self.policy[0] is policy)
        self.studio.must_stop = partial(self._needed_elsewhere, None if new_policy or not missing else missing[0].id)
        if policy and new_policy:
            self.policy = policy, self.studio.clips([policy])[0]
            self.policy_due = began + (time.monotonic() - began) / POLICY_SHARE
        elif missing:
            self.ready[missing[0].id], self.trouble = self.studio.pair(missing[0]), ""
        return bool(missing)

    def _needed_elsewhere(self, drawing: str | None) -> bool:
        """Work that is done ahead gives way to a person who is waiting."""
        asked = self.desk.questions()[:1]
        return self.closing.is_set() or any(each.id != drawing and each.id not in self.ready for each in asked)

    def state(self) -> dict[str, Any]:
        self.last_seen = time.monotonic()
        with self.lock:
            turn, progress, questions = self.turn, self.desk.progress(), self.desk.questions()
        asked = questions[0] if questions and not progress.done else None
        clips = self.ready.get(asked.id) if asked else None
        return {
            "turn": turn,
            "question": asked and clips and {"id": asked.id, "clips": [*map(_link, clips)], "names": asked.names},
            "drawing": bool(asked and not clips),
            "answered": progress.answered,
            "wanted": progress.wanted,
            "done": progress.done,
            "closed": self.closing.is_set(),
            "policy": self.policy and _link(self.policy[1]),
            "note": " ".join(filter(None, [self.trouble, self.studio.note, progress.note])),
            "bounds": [
                [row["name"], number(row["mean"]), number(row["lower_bound"]), row["reason"] or ""]
                for row in progress.bounds
            ],
            "bounds_note": progress.bounds_note,
        }

    def application(self) -> flask.Flask:
        app = flask.Flask(__name__, static_folder="pages", static_url_path=f"/{self.token}/static")
        app.config |= {"TRUSTED_HOSTS": [HOST, "localhost"], "MAX_CONTENT_LENGTH": 1024}
        app.add_url_rule(f"/{self.token}/", "page", lambda: app.send_static_file("rank.html"))
        app.add_url_rule(f"/{self.token}/state", view_func=self._respond)
        app.add_url_rule(f"/{self.token}/clips/<name>", view_func=self._clip)
        app.add_url_rule(f"/{self.token}/answer", view_func=self._answer, methods=["POST"])

        @app.after_request
        def confine(response: flask.Response) -> flask.Response:
            response.headers.update(HEADERS)
            return response

        return app

    def _clip(self, name: str) -> flask.Response:
        return flask.send_from_directory(self.studio.scratch.name, name)

    def _respond(self, notice: str = "") -> flask.Response:
        response = flask.jsonify((state := self.state()) | {"notice": notice})
        if state["closed"]:
            response.call_on_close(self.told.set)
        return response

    def _answer(self) -> flask.Response:
        request = flask.request
        if request.origin not in (None, request.host_url.rstrip("/")):
            flask.abort(403)
        body = request.get_json()
        if not isinstance(body, dict) or body.get("choice") not in (*CHOICES, "undo", "finish"):
            flask.abort(400)
        try:
            with self.lock:
                notice = self._act(body["choice"], str(body.get("id")), body.get("turn"))
        except (RlxError, OSError) as error:
            notice = f"Nothing was changed: {error}"
        return self._respond(notice)

    def _act(self, choice: Any, id: str, turn: object) -> str:
        if choice == "finish":
            self.desk.finish()
        elif turn != self.turn or (choice != "undo" and not self.desk.answer(id, choice)):
            return STALE
        elif choice == "undo" and not self.desk.undo():
            return "There is nothing to undo."
        self.turn += 1
        return "The last answer is undone." if choice == "undo" else ""


def _link(clip: Clip | None) -> dict[str, str] | None:
    return {"url": f"clips/{clip.path.name}", "ending": clip.ending} if clip else None


@contextmanager
def serving(desk: Desk, task: Task | None, port: int) -> Iterator[str]:
    """Serve the page from other threads, and give its address. `choose_graphics` must come before the task is made."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port={port} cannot be used ({error.strerror}). Choose another, or leave it out.") from error
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # some systems let only the main thread touch a real display
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listener, closing(Studio(task)) as studio:
        page = Page(desk, studio)
        server = make_server(HOST, port, page.application(), threaded=True, fd=listener.fileno())
        drawing = threading.Thread(target=page.draw_ahead, daemon=True)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        drawing.start()
        address = f"http://{HOST}:{listener.getsockname()[1]}/{page.token}/"
        log.info(f"Open {address} to answer. Each answer is saved at once; Ctrl-C stops.")
        usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        try:
            yield address
        finally:
            sys.setswitchinterval(usual_interval)
            page.closing.set()
            with suppress(KeyboardInterrupt):
                page.told.wait(max(0, page.last_seen + LONGEST_POLL - time.monotonic()))
            server.shutdown()
            server.server_close()
            drawing.join()
