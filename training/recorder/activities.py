"""The shapes that scenarios share: one command, a command again and again, and guessing.

Commands are templates for Settings.fill, which may also use {port}. A repeated one may use {n}.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fedids.training.recorder.plan import FOLDER, Job, Plan, Planner, Server
from fedids.training.recorder.settings import USERS, Settings

Serve = Callable[[Settings], Server]
Span = tuple[int, int]
ONE = (1, 1)


class Tool(NamedTuple):
    """A guessing program. It reads the files `hosts`, `users` and `passwords`."""

    command: str
    found: str  # What it says when a password is right.
    files: Mapping[str, str] = {}


def account(settings: Settings) -> str:
    """The command that makes the user's account on the servers."""
    return settings.fill(
        "sed -i '/^{user}:/d' /etc/passwd /etc/shadow; mkdir home; chown 15000 home;"
        f"echo '{{user}}:x:15000:100::{FOLDER}/home:/bin/sh' >>/etc/passwd;"
        'echo "{user}:$(openssl passwd -6 {password}):19000:0:99999:7:::" >>/etc/shadow'
    )


def payload(settings: Settings, path: str) -> str:
    """The command that makes a file to fetch or send."""
    size = settings.pick("bytes", 40, 300, 1500, 6000, 30_000, 120_000)
    return f"head -c {size} /dev/urandom | base64 | head -c {size} >{path}"


def lines(items: Sequence[object]) -> str:
    return "".join(f"{item}\n" for item in items)


def once(
    serve: Serve | None,
    command: str,
    says: str = "",
    *,
    hosts: Span = ONE,
    records: Mapping[str, int] = {},
    shows: Mapping[str, int] = {},
    files: Mapping[str, str] = {},
    codes: Sequence[int] | None = (0,),
) -> Planner:
    """One program makes all of the traffic. The file `hosts` lists the servers."""

    def plan(settings: Settings) -> Plan:
        targets = _hosts(settings, hosts)
        servers = [serve(settings)] if serve else []
        values = {"port": servers[0].port} if servers else {}
        return Plan(
            servers,
            [Job(settings.fill(command, **values), codes, says)],
            files={"hosts": lines(targets)}
            | {name: settings.fill(text, **values) for name, text in files.items()},
            records=records,
            shows=shows,
            victims=[settings.network] if "{network}" in command else [],
        )

    return plan


def repeated(
    serve: Serve,
    command: str,
    says: str = "",
    *,
    times: Span = (25, 60),
    hosts: Span = ONE,
    typos: bool = False,
    setup: Sequence[str] = (),
    files: Mapping[str, str] = {},
    records: Mapping[str, int] | None = None,
) -> Planner:
    """A client that connects for each job. After a typo in its password, it tries again."""

    def plan(settings: Settings) -> Plan:
        targets, server = _hosts(settings, hosts), serve(settings)
        count = max(settings.number("jobs", *times), len(targets))
        mistakes = settings.number("typos", 1, 3) if typos else 0
        mistyped = settings.random("mistyped").sample(range(count), mistakes)
        jobs = []
        for n in range(count):
            values = {"host": targets[n % len(targets)], "port": server.port, "n": n}
            if n in mistyped:
                jobs.append(_refused(settings.fill(command, password=settings.password[:-1], **values), says))
            jobs.append(Job(settings.fill(command, **values), says=says))
        return Plan(
            [server],
            jobs,
            parallel=1 if typos else settings.pick("parallel", 1, 2, 4),
            seconds=settings.number("seconds", 3, 6),
            files={name: settings.fill(text, port=server.port) for name, text in files.items()},
            setup=[settings.fill(step, port=server.port) for step in setup],
            records={server.record: count} if records is None else records,
            shows={server.refusal: mistakes} if typos else {},
        )

    return plan


def guessing(
    serve: Serve,
    tool: Tool,
    *,
    guesses: Span = (40, 120),
    hosts: Span = ONE,
    succeeds: bool | None = None,
    session: str = "",
) -> Planner:
    """A tool tries a list. With many hosts, `guesses` is for each. `session` uses the found password."""

    def plan(settings: Settings) -> Plan:
        targets, server = _hosts(settings, hosts), serve(settings)
        passwords = settings.wrong_passwords(settings.number("guesses", *guesses))
        wrong = len(passwords) * len(targets)
        users = [settings.user]
        if hit := _hit(settings, succeeds):
            passwords.append(settings.password)
        elif len(passwords) >= 20 and "users" in tool.command:
            others = [user for user in USERS if user != settings.user]
            users += others[: settings.pick("users", 1, 1, 4) - 1]
            passwords = passwords[: len(passwords) // len(users)]
        command = settings.fill(tool.command, port=server.port)
        return Plan(
            [server],
            [Job(command, None, says=tool.found) if hit else Job(command, None, never_says=tool.found)],
            afterwards=[Job(settings.fill(session, port=server.port))] if session else [],
            files={
                "hosts": lines(targets),
                "users": lines(users),
                "passwords": lines(passwords),
                **tool.files,
            },
            records={server.record: len(targets)},
            # Tools skip guesses when a server turns connections away.
            shows={server.refusal: wrong // 2},
            outcome=_outcome(hit, session),
        )

    return plan


def guessing_loop(
    serve: Serve,
    command: str,
    says: str = "",
    *,
    guesses: Span = (25, 60),
    hosts: Span = ONE,
    sources: Span = ONE,
    parallel: Sequence[int] = (1, 2, 4),
    succeeds: bool | None = None,
    session: str = "",
    files: Mapping[str, str] = {},
) -> Planner:
    """An ordinary client is started for each guess. The guesses are shared among hosts and sources."""

    def plan(settings: Settings) -> Plan:
        targets, server = _hosts(settings, hosts), serve(settings)
        shared = settings.sources(settings.number("sources", *sources), "outside") if sources != ONE else []
        count = max(settings.number("guesses", *guesses), len(targets))
        passwords = settings.wrong_passwords(count)
        jobs = []
        for n in range(count):
            turn, target = divmod(n, len(targets))
            guess = settings.fill(
                command, host=targets[target], port=server.port, password=passwords[turn], n=n
            )
            jobs.append(_refused(guess, says)._replace(source=shared[n % len(shared)] if shared else None))
        hit = _hit(settings, succeeds)
        right = [Job(settings.fill(command, port=server.port, n=count), says=says)] if hit else []
        return Plan(
            [server],
            jobs + right,
            parallel=settings.pick("parallel", *parallel),
            seconds=settings.number("seconds", 2, 6),
            afterwards=[Job(settings.fill(session, port=server.port))] if session else [],
            files={name: settings.fill(text, port=server.port) for name, text in files.items()},
            records={server.record: count},
            shows={server.refusal: count},
            outcome=_outcome(hit, session),
        )

    return plan


def from_many(planner: Planner, sources: Span, side: str, at_once: bool = False) -> Planner:
    """Deal a plan's jobs out among many sources. With `at_once`, each does them all, at the same time."""

    def plan(settings: Settings) -> Plan:
        clients = settings.sources(settings.number("sources", *sources), side)
        alone = planner(settings)
        if at_once:
            jobs = [job._replace(source=client) for job in alone.jobs for client in clients]
            return replace(alone, jobs=jobs, parallel=len(clients), seconds=2)
        return replace(
            alone, jobs=[job._replace(source=clients[n % len(clients)]) for n, job in enumerate(alone.jobs)]
        )

    return plan


def _hosts(settings: Settings, span: Span) -> list[str]:
    return settings.hosts(1 if span == ONE else settings.number("hosts", *span))


def _refused(command: str, success: str) -> Job:
    return Job(command, None, never_says=success) if success else Job(command, range(1, 256))


def _hit(settings: Settings, succeeds: bool | None) -> bool:
    return settings.random("hit").random() < 0.3 if succeeds is None else succeeds


def _outcome(hit: bool, session: str) -> str:
    return "finds nothing" if not hit else "succeeds, and a session follows" if session else "succeeds"
