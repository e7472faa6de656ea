"""A stage at work: its lock, its clock, its wandb run, and the one loop that every learner runs in."""

import math
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlx.config.job import Job
from rlx.core.errors import Interrupted, RlxError
from rlx.core.progress import progress
from rlx.core.protocols import Learner, Metrics
from rlx.report.summaries import number
from rlx.report.tracking import Tracker
from rlx.store.files import write_text
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state, save_state

CHECKPOINT_SECONDS = 10
ROWS = 32
ORDINARY_HANDLERS = (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)
HEADLINES = {
    "imitation_gap": "gap",
    "eval_return": "true return",
    "pretrain/ranking": "ranking loss",
    "mcmc/ess_min": "ESS",
}


class Session:
    def __init__(self, stage: str, folder: StageFolder, tracker: Tracker, started: float) -> None:
        self.stage, self.folder, self.tracker = stage, folder, tracker
        self.started, self.rows, self.remark = started, 0, ""

    @property
    def seconds(self) -> float:
        """Since the process began, plus what earlier ones had spent up to their last checkpoint."""
        return round(time.monotonic() - self.started, 3)

    def resume(self, learner: Learner) -> None:
        if self.folder.checkpoint.exists():
            saved = load_state(self.folder.checkpoint)
            learner.restore(saved["learner"])
            self.rows, self.started = saved["rows"], self.started - saved["seconds"]
        self.folder.keep_metrics(self.rows)

    def save(self, learner: Learner) -> None:
        reached = {"step": learner.step, "rows": self.rows, "seconds": self.seconds}
        save_state(self.folder.checkpoint, {"learner": learner.state(), **reached})

    def log(self, step: int, metrics: Metrics) -> None:
        row = {"step": step, "seconds": self.seconds, **metrics}
        self.folder.append_metrics(row)
        self.tracker.send("metrics", row)
        self.rows += 1
        self.remark = ", ".join(f"{name} {number(row[key])}" for key, name in HEADLINES.items() if key in row)

    def drive(self, learner: Learner, fraction: Callable[[], float], on_round: Callable[[Metrics], None]) -> None:
        """Advance until `fraction` reaches 1, saving now and then, at the end, and on a signal."""
        saved_at = -math.inf if learner.step == 0 else time.monotonic()
        with _deferred_signals() as signalled, progress(self.stage) as show:
            while fraction() < 1 and not signalled:
                metrics = learner.advance()
                self._check_finite(learner.step, metrics)
                on_round(metrics)
                show(fraction(), self.remark)
                if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self.save(learner)
                    saved_at = time.monotonic()
            self.save(learner)
        if signalled:
            raise Interrupted(f"stopped at step {learner.step:,} and saved. Repeat the command to resume.")

    def train(
        self,
        learner: Learner,
        steps: int,
        evaluate: Callable[[], Metrics] = dict,
        stop: Callable[[], bool] = bool,
        spacing: float = 0,
    ) -> None:
        """Run to `steps` or until `stop`, with rows of metrics that are denser early on, but `spacing` steps apart."""
        self.resume(learner)
        numbers = np.arange(1, ROWS + 1)
        marks = np.clip(steps * (numbers / ROWS) ** 1.5, spacing * numbers, steps)
        passed = min(self.rows, int(np.sum(marks <= learner.step)))

        def on_round(metrics: Metrics) -> None:
            nonlocal passed
            if learner.step >= marks[passed]:
                passed += 1
                measured = evaluate()
                self._check_finite(learner.step, measured)
                self.log(learner.step, measured | metrics)

        self.drive(learner, lambda: learner.step / steps if steps and not stop() else 1, on_round)

    def _check_finite(self, step: int, metrics: Metrics) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                kept = (
                    f"{self.folder.checkpoint} is the last good checkpoint" if self.folder.checkpoint.exists() else ""
                )
                raise RlxError(
                    f"{name} became NaN or infinite at step {step:,}; {kept or 'no round had finished'}. "
                    "Check the environment's values, or try a lower learning rate."
                )

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        self.folder.write_result(result)
        self.tracker.send(
            "summary", {key: value for key, value in result.items() if not isinstance(value, list | dict)}
        )
        return result


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note the first Ctrl-C or SIGTERM, so that the round can end; a second one interrupts at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    # A launcher's own handler stays: submitit's sits out Slurm's SIGTERM, so that it can queue the job again.
    free = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) in ORDINARY_HANDLERS]
    previous = {each: signal.signal(each, note) for each in free if in_main}
    try:
        yield received
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def open_session(job: Job, folder: StageFolder, stage: str, manifest: dict[str, Any], run: Path) -> Iterator[Session]:
    """Begin work in a folder whose lock is held."""
    folder.begin({"stage": stage, **manifest}, job.config)
    tracker = Tracker(
        folder.path,
        job.wandb.mode,
        project=job.wandb.project,
        entity=job.wandb.entity,
        job_type=stage,
        config=job.config | {"run": str(run), "derived": manifest.get("derived", {})},
        **_wandb_names(job, run, folder.path if stage == "mcmc" else None),
    )
    status = 1
    try:
        yield Session(stage, folder, tracker, job.started)
        status = 0
    except Exception as error:
        status = getattr(error, "exit_status", 1)
        with suppress(OSError):
            write_text(folder.path / "error.log", traceback.format_exc())
        raise
    finally:
        tracker.close(status)


def _wandb_names(job: Job, run: Path, posterior: Path | None) -> dict[str, str]:
    """A group holds the seeds of one setting."""
    setting = "/".join(run.parts[-4:-1]) if run.name.startswith("seed_") else run.as_posix()
    sampling = posterior.name.rpartition("-")[0] if posterior else "default"
    setting += "" if sampling == "default" else f"/{sampling}"
    return {"group": setting[-120:], "name": f"{setting[-100:]}/seed_{job.options.seed}"}
