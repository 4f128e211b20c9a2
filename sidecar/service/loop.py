"""The service: read what is new, score it, record the alerts, sleep."""

import gc
import time
from collections.abc import Callable

import msgspec

from fedids.sidecar import memory
from fedids.sidecar.detection.alert_record import to_line
from fedids.sidecar.detection.model import Model
from fedids.sidecar.errors import Failure, InputError
from fedids.sidecar.eve.blocks import BLOCK
from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.eve.flows import join
from fedids.sidecar.link.keeper import Link
from fedids.sidecar.service import checkpoint, model_watch, startup, systemd
from fedids.sidecar.service.config import NEED_RESTART, Config
from fedids.sidecar.service.doorbell import Doorbell
from fedids.sidecar.service.faults import Faults
from fedids.sidecar.service.follower import Follower
from fedids.sidecar.service.metrics import Metrics
from fedids.sidecar.service.outbox import Outbox
from fedids.sidecar.service.recorder import Recorder
from fedids.sidecar.service.remarks import Remarks
from fedids.sidecar.terminal import counted, say

PAUSE = 0.4  # Seconds of sleep once everything is read. A batch has a fixed cost, so lines may gather.
SHORT_PAUSE = 0.005  # Lines written between logrotate's copy and its truncation survive only if read in time.
TICK = 1.0
# A small batch gets its verdicts soon after it is read. A large one costs less for each flow.
SMALL_BATCH, LARGE_BATCH = 128 << 10, 2560 << 10
FAR_BEHIND = 12 << 20  # Bytes. From there, batches are large until the service has caught up.


class Service:
    def __init__(self, load_config: Callable[[], Config], doorbell: Doorbell) -> None:
        self._load_config, self._doorbell = load_config, doorbell
        self._config = config = load_config()
        self._faults, self._decoder = Faults(), Decoder()
        self._remarks = Remarks(self._decoder, config.eve)
        policy = startup.policy(config)
        self._model_stamp = model_watch.stamp(config)
        model, problem = model_watch.best_usable(config)
        self._faults.set("model", problem and f"{problem}. Using {model.id} instead")
        memory.release_startup_code()

        startup.claim_state_dir(config.state_dir)
        position, self._detector = checkpoint.load(config.state_dir, model)
        self._detector.sensitivity, self._detector.allow = config.sensitivity, policy.allow
        self._follower = Follower(config.eve, position.places if position else ())
        self._link = Link(config.socket, config.state_dir, policy) if config.socket else None
        self._metrics = Metrics(
            self._decoder, self._detector, self._follower.losses, self._faults, self._link
        )
        startup.serve_metrics(self._metrics, config)
        outbox = Outbox(config.state_dir, position.serial if position else None)
        self._recorder = Recorder(config, outbox, self._follower, self._decoder, self._detector, self._faults)
        self._take_up(position)
        self._next_tick = self._next_look = 0.0
        self._backlog, self._behind = 0, False
        self._scored_since_tick = True

    def run(self) -> None:
        self._recorder.write_to(self._config.alerts)
        self._recorder.flush(everything=True)
        self._doorbell.watch(self._config.eve)
        if self._link:
            self._link.start()
        memory.release_heap()
        gc.freeze()  # A full collection of what the imports made would hold up a batch.
        say(f"Following {self._config.eve} with model {self._detector.model.id}")
        systemd.notify("READY=1")
        try:
            while not self._doorbell.stop:
                if not self._step():
                    self._doorbell.wait(SHORT_PAUSE if self._follower.truncation_due else PAUSE)
            systemd.notify("STOPPING=1")
            self._recorder.flush(everything=True)
        finally:
            if self._link:
                self._link.stop()
        bad = self._decoder.bad_lines + self._follower.losses.long_lines
        skipped = f"; {counted(bad, 'unreadable line')} skipped" if bad else ""
        say(f"Stopped after {counted(self._decoder.flows, 'flow')}{skipped}")

    def _take_up(self, position: checkpoint.Position | None) -> None:
        if position:
            self._decoder.logins.waiting = position.refused_logins
        if position and position.pattern == str(self._config.eve):
            overruled = ", which wins over from_start" if self._config.from_start else ""
            say(f"Resuming from the saved position{overruled}")
            return
        self._follower.skip_history(self._config.from_start)
        if problem := self._follower.unreadable:
            raise InputError(f"eve: cannot read {problem}")
        if not (self._config.from_start or self._follower.problem):
            say("Starting at the end of the log. For what is already in it, use `fedids scan`")

    def _step(self) -> bool:
        """One turn. True if more is waiting to be read."""
        if self._doorbell.reload:
            self._reload()
        if self._follower.stale or self._doorbell.files_changed or time.monotonic() >= self._next_look:
            self._look()
        more = not self._recorder.held and self._read_on()
        self._recorder.flush()
        if time.monotonic() >= self._next_tick:
            self._tick()
        return more

    def _read_on(self) -> bool:
        follower = self._follower
        if self._behind and self._backlog <= SMALL_BATCH:
            self._behind = False
            memory.release_heap()
        self._behind |= self._backlog > FAR_BEHIND
        if self._behind:
            self._score(BLOCK, LARGE_BATCH // BLOCK)
        else:
            self._score(SMALL_BATCH, 1)
        before, self._backlog = self._backlog, follower.backlog()
        # Lines that came during the batch can wait for the next wake, unless they fill a batch.
        return max(before, self._backlog) >= SMALL_BATCH or follower.stale or follower.has_files_to_open

    def _look(self) -> None:
        self._doorbell.files_changed = False
        began = time.thread_time()
        self._follower.look()
        # A folder with thousands of dated files is looked through less often.
        self._next_look = time.monotonic() + max(TICK, 200 * (time.thread_time() - began))
        self._faults.set("log", self._follower.problem)

    def _score(self, size: int, reads: int) -> None:
        began = time.perf_counter()
        blocks = filter(None, (self._follower.read(size) for _ in range(reads)))
        if not (batches := list(map(self._decoder.decode, blocks))):
            return
        flows = join(batches)
        decoded = time.perf_counter()
        outcome = self._detector.process(flows)
        if len(flows):
            self._metrics.note_batch(flows, outcome, decoded - began, time.perf_counter() - began)
            self._scored_since_tick = True
        link = self._link
        self._recorder.note([to_line(i, blocked=bool(link and link.blocks(i))) for i in outcome.reports])
        if link:
            link.offer(outcome.reports)
        for incident in outcome.reports:
            self._remarks.on_incident(incident)

    def _tick(self) -> None:
        self._next_tick = time.monotonic() + TICK
        if (stamp := model_watch.stamp(self._config)) != self._model_stamp:
            self._model_stamp = stamp
            self._pick_up_model()
        if self._scored_since_tick:
            incidents = self._detector.open_incidents()
            self._metrics.note_open(incidents)
            if self._link:
                self._link.offer(incidents)
        self._metrics.note_lag(self._follower.backlog(), self._follower.lag())
        self._remarks.on_tick(self._follower.losses)
        self._scored_since_tick = False
        status = self._faults.summary() or f"{counted(self._decoder.flows, 'flow')} scored"
        systemd.notify("WATCHDOG=1", f"STATUS={status}")

    def _pick_up_model(self) -> None:
        try:
            self._use(model_watch.wanted(self._config))
        except (Failure, OSError) as error:
            self._keep_model(str(error))

    def _keep_model(self, problem: str) -> None:
        self._faults.set("model", f"{problem}. Model {self._detector.model.id} stays in service")

    def _use(self, model: Model) -> None:
        if model.id != self._detector.model.id or self._faults.current["model"]:
            say(f"Model {model.id} is in service")
        self._detector.model = model
        memory.release_startup_code()
        self._faults.set("model", "")

    def _reload(self) -> None:
        self._doorbell.reload = False
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._apply(self._load_config())
        except Failure as error:
            self._faults.set("config", "")
            self._faults.set("config", f"Not reloaded; the old settings stay in force: {error}")
        systemd.notify("READY=1")

    def _apply(self, new: Config) -> None:
        """Everything that can fail comes before the first change."""
        fixed = {key: getattr(self._config, key) for key in NEED_RESTART}
        config = msgspec.structs.replace(new, **fixed)
        policy, stamp = startup.policy(config), model_watch.stamp(config)
        model, problem = model_watch.best_usable(config)
        self._config, self._model_stamp = config, stamp
        self._detector.sensitivity, self._detector.allow = config.sensitivity, policy.allow
        if problem:
            self._keep_model(problem)
        else:
            self._use(model)
        if self._link:
            self._link.policy = policy
        self._recorder.write_to(config.alerts)
        say("Reloaded the settings")
        waiting = ", ".join(key for key, value in fixed.items() if getattr(new, key) != value)
        self._faults.set("config", waiting and f"Restart fedids to apply the change to {waiting}")
