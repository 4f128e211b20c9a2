"""The web servers that the scenarios of logins, browsing and floods share."""

from typing import Literal

from fedids.training.recorder.activities import payload
from fedids.training.recorder.plan import FOLDER, Server
from fedids.training.recorder.settings import Settings

_FORM = """\
#!/bin/sh
body=$(head -c "${CONTENT_LENGTH:-0}")
case "$body&" in
*"user=%(user)s&pass=%(password)s&"*) status='302\\nLocation: /data\\nSet-Cookie: id=7' page=Welcome ;;
*pass=*) status='%(refusal)s' page="Invalid password $(cat form.html)" ;;
*) status=200 page=$(cat form.html) ;;
esac
[ "$QUERY_STRING" = again ] && page="Invalid password $page"
printf "Status: $status\\nContent-Type: text/html\\nContent-Length: ${#page}\\n\\n%%s" "$page"
"""
# A challenge looks the same as a refusal, so the clients' own verdicts matter more here.
_REFUSALS = {"basic": '"status":401', "digest": '"status":401', "form": "Invalid password"}
_FIELDS = '<form method="post" action="/login"><input name="user"><input type="password" name="pass"></form>'


def _port(settings: Settings) -> int:
    return settings.pick("port", 80, 80, 8080, 8000)


def nginx(settings: Settings) -> Server:
    """A site of linked pages, where some links are broken."""
    port, count = _port(settings), settings.number("pages", 40, 150)
    broken = settings.random("broken").sample(
        range(count), count * settings.pick("broken_percent", 5, 15, 25) // 100
    )
    pages = {
        f"site/docs/{n}.html": f"<p>Page {n}. " * (20 + n * 7 % 300) for n in range(count) if n not in broken
    }
    configuration = f"""
        daemon off; pid {FOLDER}/nginx.pid;
        events {{ worker_connections {settings.pick("worker_connections", 768, 1000)}; }}
        http {{
            access_log off; log_not_found off; types {{ text/html html; }}
            keepalive_requests {settings.pick("keepalive_requests", 100, 1000)};
            server {{
                listen {port}; root {FOLDER}/site;
                location /api/ {{ return 200 '{{"ok":true}}'; }}
                # As a proxy, nginx waits for the whole body of a request.
                location /upload {{
                    if ($request_method = GET) {{ return 200 ready; }}
                    proxy_pass http://127.0.0.1:9;
                }}
            }}
        }}"""
    index = "".join(f'<a href="docs/{n}.html">{n}</a>\n' for n in range(count))
    return Server(
        f"nginx -e stderr -c {FOLDER}/nginx.conf",
        port,
        {"nginx.conf": configuration, "site/index.html": index, **pages},
        [payload(settings, "site/data")],
        "http",
    )


def lighttpd(settings: Settings, login: Literal["basic", "digest", "form"]) -> Server:
    port = _port(settings)
    configuration = f"""
        server.modules = ("mod_auth", "mod_authn_file", "mod_cgi")
        server.document-root = "{FOLDER}/site"
        server.port = {port}
        server.max-keep-alive-requests = {settings.pick("keepalive_requests", 0, 100, 100)}
        cgi.assign = ("/login" => "")
        auth.backend = "plain"
        auth.backend.plain.userfile = "{FOLDER}/accounts"
    """
    files = {
        "accounts": f"{settings.user}:{settings.password}\n",
        "site/form.html": _FIELDS + "<p>Sign in" * 90,
    }
    setup = [payload(settings, "site/data")]
    if login == "form":
        status = settings.pick("refusal_status", "200", "200", "302")
        refusal = "302\\nLocation: /login?again" if status == "302" else status
        files["site/login"] = _FORM % {
            "user": settings.user,
            "password": settings.password,
            "refusal": refusal,
        }
        setup.append("chmod +x site/login")
    else:
        configuration += (
            f'auth.require = ("/" => ("method" => "{login}", "realm" => "lab", "require" => "valid-user"))\n'
        )
    return Server(
        "lighttpd -D -f lighttpd.conf",
        port,
        {"lighttpd.conf": configuration, **files},
        setup,
        "http",
        _REFUSALS[login],
    )
