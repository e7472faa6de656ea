"""Asking for preferences on a page that only this machine can reach, and that no other site can post to."""

import logging
import queue
import secrets
import socket
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import flask
from werkzeug.serving import make_server

from rlx.core.errors import InputError
from rlx.labeling.interview import CHOICES, Interview
from rlx.report.summaries import number

HOST = "127.0.0.1"
STYLE = Path(__file__).parents[1] / "report/pages/style.css"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
log = logging.getLogger(__name__)


class Page:
    """Requests hand their answers to the main thread, since renderers must stay on the thread that made them."""

    def __init__(self, questions: Interview) -> None:
        self.questions, self.token = questions, secrets.token_urlsafe(16)
        self.posted: queue.Queue[tuple[int, str, Future]] = queue.Queue()
        self.finished = threading.Event()
        self._prepare(stop=False)

    def _prepare(self, stop: bool) -> None:
        questions = self.questions
        pair = () if stop else questions.pair or ()
        self.clips = {index: clip for index in pair if (clip := questions.clip(index))}
        self.state: dict[str, Any] = {
            "number": questions.number,
            "file": str(questions.path),
            "pair": [{"name": questions.names[i], "clip": f"clips/{i}" if i in self.clips else None} for i in pair],
            "rows": [
                [row["name"], *map(number, (row["mean"], row["lower_bound"])), row["reason"] or ""]
                for row in questions.rows
            ],
        }

    def serve_answers(self) -> None:
        while self.state["pair"]:
            asked, choice, done = self.posted.get()
            # A second click, or a second tab, answers a question that has gone.
            if asked == self.questions.number or choice == "quit":
                if choice != "quit":
                    self.questions.answer(choice)
                self._prepare(stop=choice == "quit")
            done.set_result(self.state)

    def application(self) -> flask.Flask:
        app = flask.Flask(__name__, static_folder="pages", static_url_path=f"/{self.token}/static")
        app.config |= {"TRUSTED_HOSTS": [HOST, "localhost"], "MAX_CONTENT_LENGTH": 1024}
        app.add_url_rule(f"/{self.token}/", "page", lambda: app.send_static_file("rank.html"))
        app.add_url_rule(f"/{self.token}/static/style.css", "style", lambda: flask.send_file(STYLE))
        app.add_url_rule(f"/{self.token}/state", "state", lambda: self.state)
        app.add_url_rule(f"/{self.token}/clips/<int:index>", view_func=self._clip)
        app.add_url_rule(f"/{self.token}/answer", view_func=self._answer, methods=["POST"])

        @app.after_request
        def confine(response: flask.Response) -> flask.Response:
            response.headers.update(HEADERS)
            return response

        return app

    def _clip(self, index: int) -> flask.Response:
        return flask.send_file(self.clips.get(index) or flask.abort(404))

    def _answer(self) -> flask.Response:
        request, done = flask.request, Future[dict[str, Any]]()
        if request.origin not in (None, request.host_url.rstrip("/")):
            flask.abort(403)
        body = request.get_json()
        if not isinstance(body, dict) or body.get("choice") not in (*CHOICES, "quit"):
            flask.abort(400)
        self.posted.put((body.get("number", 0), body["choice"], done))
        response = flask.jsonify(state := done.result())
        if not state["pair"]:
            response.call_on_close(self.finished.set)
        return response


def ask(questions: Interview, port: int) -> None:
    if questions.pair is None:
        return
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port={port} cannot be used ({error.strerror}). Choose another, or leave it out.") from error
    with listener:
        page = Page(questions)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(HOST, port, page.application(), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://{HOST}:{listener.getsockname()[1]}/{page.token}/"
        log.info(f"Open {address} to answer. Each answer is saved at once; Ctrl-C stops.")
        try:
            page.serve_answers()
            page.finished.wait(timeout=2)
        finally:
            server.shutdown()
            server.server_close()
