"""One wandb run per job, kept by a helper process.

wandb then starts up beside the job instead of before it, its failures cannot cost a result, and it still closes
the run as failed when the job is killed outright.
"""

import json
import logging
import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlx.store.files import write_text

CLOSING_SECONDS = 60
log = logging.getLogger(__name__)


class Tracker:
    def __init__(self, folder: Path, mode: str | None, **run: Any) -> None:
        """`run` holds the arguments of `wandb.init`."""
        self.process, self.log_path = None, folder / "wandb" / "rlx.log"
        mode = mode or os.environ.get("WANDB_MODE")
        if mode == "disabled":
            return
        with suppress(OSError):
            # The id is kept in the folder, so that a resumed job continues its run.
            id_path = self.log_path.with_name("id.txt")
            if not id_path.exists():
                write_text(id_path, secrets.token_hex(8))
            run["id"] = id_path.read_text()
            with self.log_path.open("a") as output:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", str(Path(__file__).with_name("wandb_writer.py"))],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    text=True,
                    start_new_session=True,  # Ctrl-C is for the job, which then says how the run ended
                )
        self.send("init", {**run, "mode": mode, "dir": str(folder.resolve())})

    def send(self, kind: str, payload: Any) -> None:
        if self.process and self.process.stdin:
            with suppress(OSError):
                print(json.dumps([kind, payload]), file=self.process.stdin, flush=True)

    def close(self, exit_status: int) -> None:
        self.send("finish", exit_status)
        if self.process:
            with suppress(OSError, subprocess.TimeoutExpired):
                self.process.communicate(timeout=CLOSING_SECONDS)
            if self.process.returncode != 0:
                log.warning(f"wandb did not finish cleanly; see {self.log_path}. The results are unaffected.")
