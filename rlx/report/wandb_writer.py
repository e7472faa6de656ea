"""The helper process of `tracking.py`, and the only module that imports wandb. It reads JSON lines."""

import json
import os
import queue
import sys
import threading
from typing import Any

MOST_CHANCES = 50_000
"""wandb infers a type for each number in a list, which is slow."""


def main() -> None:
    messages: queue.Queue[list[Any]] = queue.Queue()

    def listen() -> None:
        # Reading on, however slow wandb is, keeps the job from ever blocking on a full pipe.
        for line in sys.stdin:
            if line.endswith("\n"):
                messages.put(json.loads(line))
        messages.put(["finish", 1])

    threading.Thread(target=listen).start()
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    _, arguments = messages.get()
    arguments["mode"] = arguments["mode"] or ("online" if wandb.login(prompt=False, verify=False) else "offline")
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        os.environ.setdefault(name, os.path.join(arguments["dir"], "wandb", "cache"))  # noqa: PTH118
    arguments["resume"] = "allow"  # offline too, where it is recorded, so that `wandb sync` joins the parts
    run = wandb.init(**arguments, settings=wandb.Settings(console="off", disable_git=True, x_disable_meta=True))
    run.define_metric("*", step_metric="step")
    while (message := messages.get())[0] != "finish":
        kind, payload = message
        if kind == "summary":
            run.summary.update(payload)
        elif kind == "table":
            rows = payload["rows"]
            columns = list(dict.fromkeys(key for row in rows for key in row))
            if sum(len(row.get("prob_beats_demos") or ()) for row in rows) > MOST_CHANCES:
                columns.remove("prob_beats_demos")
            run.log({payload["name"]: wandb.Table(columns, [[row.get(key) for key in columns] for row in rows])})
        elif kind == "image":
            run.log({payload["name"]: wandb.Image(payload["path"])})
        else:
            run.log(payload)
    run.finish(exit_code=message[1])


if __name__ == "__main__":
    main()
