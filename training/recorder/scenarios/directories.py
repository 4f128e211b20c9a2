"""Kerberos and LDAP."""

from fedids.training.recorder.activities import from_many, guessing, guessing_loop, repeated
from fedids.training.recorder.guessers import hydra
from fedids.training.recorder.plan import FOLDER, Scenario, Server
from fedids.training.recorder.settings import Settings

_STAFF = 40


def kdc(settings: Settings) -> Server:
    """Besides the user, it knows staff0, staff1 and so on, who all have the user's password."""
    configuration = f"""
[libdefaults]
    default_realm = EXAMPLE.ORG
    dns_lookup_kdc = false
    udp_preference_limit = {1 if settings.pick("transport", "tcp", "udp") == "tcp" else 1465}
[realms]
    EXAMPLE.ORG = {{
        kdc = {settings.host}
        database_name = {FOLDER}/principals
        key_stash_file = {FOLDER}/stash
    }}
[logging]
    kdc = STDERR
"""
    names = [settings.user, *(f"staff{n}" for n in range(_STAFF))]
    accounts = "".join(f"addprinc +requires_preauth -pw {settings.password} {name}\n" for name in names)
    return Server(
        "krb5kdc -n",
        88,
        {"/etc/krb5.conf": configuration, "/etc/krb5kdc/kdc.conf": "", "accounts": accounts},
        ["kdb5_util create -s -P master", "kadmin.local <accounts"],
        "krb5",
        "PREAUTH_FAILED: ",
    )


def slapd(settings: Settings) -> Server:
    configuration = f"""\
include /etc/ldap/schema/core.schema
moduleload back_mdb
database mdb
directory {FOLDER}
suffix o=example
rootdn cn={settings.user},o=example
rootpw {settings.password}
"""
    entries = "dn: o=example\nobjectClass: organization\n\n" + "".join(
        f"dn: cn=staff{n},o=example\nobjectClass: person\nsn: Staff\n\n" for n in range(_STAFF)
    )
    return Server(
        "slapd -d stats -f slapd.conf -h ldap://0.0.0.0",
        389,
        {"slapd.conf": configuration, "entries": entries},
        ["slapadd -f slapd.conf -l entries"],
        refusal="tag=97 err=49",
    )


_KINIT = "echo {password} | kinit -c MEMORY: "
_BIND = "-x -H ldap://{host} -D cn={user},o=example -w {password}"
_SEARCH = f"ldapsearch {_BIND} -b o=example '{{filter:cn=staff1|sn=Staff}}'"
_HYDRA = hydra("ldap3")._replace(command="sed -i 's/.*/cn=&,o=example/' users; " + hydra("ldap3").command)

SCENARIOS = [
    Scenario("kerberos-kinit", "normal", "kinit", "a ticket for each job", repeated(kdc, _KINIT + "{user}")),
    Scenario(
        "kerberos-staff",
        "normal",
        "kinit",
        "many users of one host, with a few typos",
        repeated(kdc, _KINIT + "staff{n}", times=(25, _STAFF), typos=True),
    ),
    Scenario(
        "kerberos-morning",
        "normal",
        "kinit",
        "many hosts log on, with a few typos",
        from_many(repeated(kdc, _KINIT + "staff{n}", times=(30, _STAFF), typos=True), (20, 30), "inside"),
    ),
    Scenario("kerberos-guess", "guess_passwd", "kinit", "a list", guessing_loop(kdc, _KINIT + "{user}")),
    Scenario(
        "kerberos-spray",
        "guess_passwd",
        "kinit",
        "a guess for each of many users",
        guessing_loop(kdc, _KINIT + "staff{n}", guesses=(25, _STAFF - 1)),
    ),
    Scenario(
        "ldap-search",
        "normal",
        "ldap-utils",
        "a bind for each search",
        repeated(slapd, _SEARCH, times=(40, 120)),
    ),
    Scenario(
        "ldap-bind",
        "normal",
        "ldap-utils",
        "checks passwords, of which a few are mistyped",
        repeated(slapd, "ldapwhoami " + _BIND, typos=True),
    ),
    Scenario("ldap-hydra", "guess_passwd", "hydra", "a list", guessing(slapd, _HYDRA)),
    Scenario(
        "ldap-guess",
        "guess_passwd",
        "ldap-utils",
        "a connection for each guess",
        guessing_loop(slapd, _SEARCH),
    ),
]
