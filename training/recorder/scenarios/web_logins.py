"""Logins to web servers: basic, digest and a form."""

from functools import partial

from fedids.training.recorder.activities import Tool, guessing, guessing_loop, once, repeated
from fedids.training.recorder.guessers import hydra, medusa, ncrack, nmap
from fedids.training.recorder.plan import Scenario
from fedids.training.recorder.scenarios.web_servers import lighttpd

basic, digest, form = (partial(lighttpd, login=login) for login in ("basic", "digest", "form"))

_DATA = "http://{host}:{port}/data"
_CURL = "curl -sSf -u {user}:{password} "
_WGET = "wget -qO- --user {user} --password {password} {connection:--no-http-keep-alive|} " + _DATA
_POST = "curl -sSiL -d 'user={user}&pass={password}' http://{host}:{port}/login"
_VISIT = "curl -sS http://{host}:{port}/login --next " + _POST.removeprefix("curl ")
_FFUF = Tool(
    "ffuf -w passwords -r -t {tasks:1|4|10} -p {pause:0.01|0.03} -X POST -d 'user={user}&pass=FUZZ' "
    "-fr Invalid -u http://{host}:{port}/login",
    r"\[Status: 200",
)

SCENARIOS = [
    Scenario(
        "http-basic-curl",
        "normal",
        "curl",
        "sends its password unasked",
        repeated(basic, _CURL + _DATA, typos=True),
    ),
    Scenario(
        "http-basic-wget", "normal", "wget", "sends its password after each 401", repeated(basic, _WGET)
    ),
    Scenario(
        "http-digest-curl",
        "normal",
        "curl",
        "polls with digest authentication",
        repeated(digest, _CURL + "--digest " + _DATA),
    ),
    Scenario(
        "http-digest-wget",
        "normal",
        "wget",
        "polls several devices with digest authentication",
        repeated(digest, _WGET, hosts=(2, 12)),
    ),
    Scenario(
        "http-digest-kept",
        "normal",
        "curl",
        "one process polls with digest authentication",
        once(digest, _CURL + f"--digest --rate {{rate:10|20}}/s '{_DATA}?[1-80]'", records={"http": 80}),
    ),
    Scenario(
        "http-form-curl",
        "normal",
        "curl",
        "signs in for each job, with a few typos",
        repeated(form, _VISIT, "Set-Cookie", typos=True),
    ),
    Scenario(
        "http-form-wget",
        "normal",
        "wget",
        "signs in for each job",
        repeated(
            form,
            "wget -SO- --post-data 'user={user}&pass={password}' http://{host}:{port}/login",
            "Set-Cookie",
        ),
    ),
    Scenario(
        "http-basic-hydra",
        "guess_passwd",
        "hydra",
        "basic authentication",
        guessing(basic, hydra("http-get", "-m /data")),
    ),
    Scenario(
        "http-basic-medusa",
        "guess_passwd",
        "medusa",
        "basic authentication",
        guessing(basic, medusa("http", "-m DIR:data", tasks="8|16")),
    ),
    Scenario(
        "http-basic-ncrack",
        "guess_passwd",
        "ncrack",
        "basic authentication",
        guessing(basic, ncrack("http", ",path=/data")),
    ),
    Scenario(
        "http-basic-nmap",
        "guess_passwd",
        "nmap",
        "basic authentication",
        guessing(basic, nmap("http-brute", ",http-brute.path=/data")),
    ),
    Scenario(
        "http-basic-spray",
        "guess_passwd",
        "curl",
        "spraying",
        guessing_loop(basic, _CURL + _DATA, hosts=(20, 50), succeeds=False),
    ),
    Scenario(
        "http-digest-hydra",
        "guess_passwd",
        "hydra",
        "digest authentication",
        guessing(digest, hydra("http-get", "-m /data")),
    ),
    Scenario(
        "http-digest-guess",
        "guess_passwd",
        "curl",
        "digest authentication",
        guessing_loop(digest, _CURL + "--digest " + _DATA),
    ),
    Scenario(
        "http-form-hydra",
        "guess_passwd",
        "hydra",
        "a form",
        guessing(form, hydra("http-post-form", "-m '/login:user=^USER^&pass=^PASS^:Invalid'")),
    ),
    Scenario(
        "http-form-ffuf",
        "guess_passwd",
        "ffuf",
        "a form, on few connections",
        guessing(form, _FFUF, guesses=(200, 400)),
    ),
    Scenario(
        "http-form-guess",
        "guess_passwd",
        "curl",
        "a form",
        guessing_loop(form, _POST, "Set-Cookie", guesses=(40, 120)),
    ),
    Scenario(
        "http-form-shared",
        "guess_passwd",
        "curl",
        "a form, from many sources",
        guessing_loop(form, _POST, "Set-Cookie", guesses=(90, 150), sources=(20, 40), succeeds=False),
    ),
]
