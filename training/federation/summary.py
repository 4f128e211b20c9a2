"""A federation's progress, in words for its administrator."""

from datetime import datetime

from fedids.sidecar.base.text import counted, printable, table
from fedids.training.federation.progress import Progress, SiteProgress, SiteVerdict
from fedids.training.federation.roster import Roster


def verdict_line(site: str, verdict: SiteVerdict) -> str:
    if verdict.accepted:
        return f"{site} accepted the model of round {verdict.round}."
    reasons = " ".join("; ".join(verdict.reasons).split())  # A site's text cannot make lines of its own.
    return f"{site} refused the model of round {verdict.round}: {reasons}."


def describe(members: Roster, progress: Progress, running: bool) -> str:
    state = "running" if running else "not running; start it with `fedids-train serve`"
    lines = [
        f"Coordinator at {members.host}:{members.port}: {state}",
        f"Federation: {members.fingerprint}",
        _training_line(progress),
    ]
    if scores := progress.scores:
        lines.append(
            f"On the reference set: {scores['attack_recall']:.1%} of attack flows found, "
            f"{scores['false_alarm_rate']:.1%} of ordinary flows flagged, F1 {scores['family_macro_f1']:.2f}"
        )
    lines += ["", *_table(members, progress, running)] if members.sites else ["No site is approved yet."]
    notes = []
    for name, site in progress.sites.items():
        if site.quarantine:
            notes.append(f"{name} was quarantined in round {site.quarantined_in}: {site.quarantine}.")
            notes.append(f"  When the cause is fixed: fedids-train readmit {name}")
    notes += [verdict_line(name, one) for name, one in progress.verdicts().items() if not one.accepted]
    return "\n".join(map(printable, [*lines, *([""] if notes else []), *notes]))


def _training_line(progress: Progress) -> str:
    if not progress.training:
        return "No training run yet; start one with `fedids-train train`"
    title = f"Training {progress.training}"
    if not progress.active:
        ended = datetime.fromtimestamp(progress.round_ended)
        return f"{title} ended with round {progress.round} at {ended:%F %T}"
    waiting = f"; waiting for {progress.waiting}" if progress.waiting else ""
    return f"{title}: round {progress.round} is done, {counted(progress.remaining, 'round')} to go{waiting}"


def _table(members: Roster, progress: Progress, running: bool) -> list[str]:
    rows = [("SITE", "STATE", "ROWS", "F1", "SUSPICION", "LATEST MODEL")]
    verdicts = progress.verdicts()
    for name, member in sorted(members.sites.items()):
        site = progress.sites.get(name, SiteProgress())
        state = "quarantined" if site.quarantine else site.condition if running else "absent"
        figures = (f"{site.rows:,}", f"{site.f1:.2f}", f"{site.suspicion:.2f}") if site.rows else ("-",) * 3
        verdict = ("accepted" if verdicts[name].accepted else "refused") if name in verdicts else "-"
        rows.append((name, "revoked" if member.revoked else state, *figures, verdict))
    return table(rows)
