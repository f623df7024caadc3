#!/usr/bin/env python3
"""Stands in for `systemctl --user`: it runs a unit's command, and listens for its notifications as systemd does."""

import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
UNITS = Path.home() / ".config/systemd/user"


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def stop(state):
    if is_alive(state["MainPID"]):
        os.kill(state["MainPID"], signal.SIGTERM)
    while is_alive(state["MainPID"]):
        select.select([], [], [], 0.01)
    state.update(MainPID=0, ActiveState="inactive", SubState="dead")


def start(name, state):
    # As systemd, it knows only the text that was there at the last daemon-reload.
    lines = json.loads((HERE / "loaded").read_text())[name].replace("%%", "%").splitlines()
    values = lambda key: [line.split("=", 1)[1] for line in lines if line.startswith(key + "=")]
    variables = dict(shlex.split(value)[0].split("=", 1) for value in values("Environment"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, open(HERE / "journal", "a") as log:
        address = HERE / f"notify-{os.getpid()}"
        notices.bind(str(address))
        child = subprocess.Popen(
            shlex.split(values("ExecStart")[0]),
            env={**variables, "NOTIFY_SOCKET": str(address)},
            cwd=values("WorkingDirectory")[0],
            stdout=log,
            stderr=log,
        )
        state.update(StatusText="")
        while True:
            has_ended = child.poll() is not None
            if select.select([notices], [], [], 0.01)[0]:
                key, value = notices.recv(4096).decode().strip().split("=", 1)
                if key == "READY":
                    state.update(MainPID=child.pid, ActiveState="active", SubState="running")
                    return True
                state.update(StatusText=value)
            elif has_ended:
                state.update(ActiveState="activating", SubState="auto-restart")
                return False


def main(arguments):
    with open(HERE / "calls", "a") as calls:
        print(*arguments, file=calls)
    scope = "user" if "--user" in arguments else "system"
    if (HERE / f"no-{scope}-manager").exists():
        return "Failed to connect to bus: No such file or directory"
    verb, *names = [it for it in arguments if not it.startswith("--")]
    if verb == "daemon-reload":
        (HERE / "loaded").write_text(json.dumps({it.name: it.read_text() for it in UNITS.glob("*.service")}))
    for name in names:
        file = HERE / name
        state = json.loads(file.read_text()) if file.exists() else {"MainPID": 0, "ActiveState": "inactive"}
        if verb == "show":
            print(*(f"{key}={value}" for key, value in state.items()), sep="\n")
        if verb in ("stop", "restart"):
            stop(state)
        is_done = verb not in ("start", "restart") or start(name, state)
        file.write_text(json.dumps(state))
        if not is_done:
            return f"Job for {name} failed because the control process exited with error code."
    return 0


sys.exit(main(sys.argv[1:]))
