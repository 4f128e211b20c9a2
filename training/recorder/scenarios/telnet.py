"""Telnet, with the system's own `login`."""

from fedids.training.recorder.activities import account, guessing, guessing_loop, payload, repeated
from fedids.training.recorder.guessers import hydra, nmap
from fedids.training.recorder.plan import Scenario, Server
from fedids.training.recorder.settings import Settings

_PAM = "auth required pam_unix.so\naccount required pam_unix.so\nsession required pam_unix.so\n"
# Types each answer once its prompt has come. Without a shell's prompt, it hangs up.
_TYPIST = """\
screen=$(mktemp)
await() { until grep -qE "$1" "$screen"; do sleep 0.1; done; }
(
    await 'login:'; echo "$3"; await 'Password:'; echo "$4"; await '[$] |incorrect'
    grep -q incorrect "$screen" || { echo "$5; echo done-\\$?"; await done-0; echo exit; }
) | $TELNET "$1" "$2" >"$screen"
cat "$screen"
"""


def telnetd(settings: Settings) -> Server:
    port = settings.pick("port", 23, 23, 2323)
    return Server(
        f"socat TCP4-LISTEN:{port},fork,backlog=64 EXEC:/usr/sbin/telnetd,nofork",
        port,
        {"/etc/pam.d/login": _PAM, "/etc/pam.d/remote": _PAM, "typist": _TYPIST},
        [account(settings), payload(settings, "home/data")],
        refusal="Login incorrect",
    )


_TELNET = (
    "TELNET=inetutils-telnet sh typist {host} {port} {user} {password} '{command:uptime|head -c 6000 data}'"
)
_FEW = (20, 30)

SCENARIOS = [
    Scenario(
        "telnet-jobs",
        "normal",
        "telnet",
        "a script runs a command on devices",
        repeated(telnetd, _TELNET, "done-0", times=_FEW, hosts=(1, 10)),
    ),
    Scenario(
        "telnet-guess",
        "guess_passwd",
        "telnet",
        "a connection for each guess",
        guessing_loop(telnetd, _TELNET, "done-0", guesses=_FEW, parallel=(6,)),
    ),
    Scenario(
        "telnet-hydra",
        "guess_passwd",
        "hydra",
        "a list",
        guessing(telnetd, hydra("telnet", tasks="8|16"), guesses=(30, 50), succeeds=False),
    ),
    Scenario(
        "telnet-nmap", "guess_passwd", "nmap", "a list", guessing(telnetd, nmap("telnet-brute"), guesses=_FEW)
    ),
]
