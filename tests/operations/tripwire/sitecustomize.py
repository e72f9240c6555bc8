"""Makes a fault happen at an exact write of a real run. Python loads this into every process of that run.

Every stored file appears by a rename. Each one is logged, and those that plan.json names set off their
actions just before they happen.
"""

import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ["TRIPWIRE"])
DRIVER = int(os.environ.setdefault("TRIPWIRE_DRIVER", str(os.getpid())))


def watch(event, arguments):
    if event not in ("os.rename", "open") or not isinstance(arguments[0], str | os.PathLike):
        return
    if event == "os.rename":
        on_write(os.fspath(arguments[1]))
    elif os.fspath(arguments[0]).endswith("poison.png") and os.getpid() != DRIVER:
        signal.raise_signal(signal.SIGSEGV)


def on_write(path):
    plan = json.loads((FOLDER / "plan.json").read_text())
    if not path.startswith(plan["out"] + "/"):
        return
    path = path.removeprefix(plan["out"] + "/")
    with open(FOLDER / "writes", "a") as log:
        log.write(path + "\n")
    if (FOLDER / f"killed-{DRIVER}").exists():  # A trap is for a run that is alive.
        return
    writes = (FOLDER / "writes").read_text().splitlines()
    for place, (action, at, number) in enumerate(plan["traps"]):
        if re.match(at, path) and sum(bool(re.match(at, line)) for line in writes) >= number:
            with suppress(FileExistsError):
                (FOLDER / f"tripped-{place}").touch(exist_ok=False)
                act(action)
                return


def act(action):
    if action == "hold":
        deadline = time.monotonic() + 300
        while not (FOLDER / "released").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return
    import psutil

    driver = psutil.Process(DRIVER)
    servers = [
        one for launcher in driver.children() for one in launcher.children() if one.status() != "zombie"
    ]
    workers = sorted(servers, key=lambda one: (one.create_time(), one.pid))[
        1:
    ]  # The scheduler is the eldest.
    if action == "kill worker" and workers:  # The writer, where it is one.
        name, victims = "worker", [psutil.Process() if os.getpid() != DRIVER else workers[0]]
    else:
        (FOLDER / f"killed-{DRIVER}").touch()
        name, victims = (
            ("all", [driver, *driver.children(), *servers]) if action == "kill all" else ("driver", [driver])
        )
    with open(FOLDER / "victims", "a") as log:
        log.write(name + "\n")
    others = [one for one in victims if one.pid != os.getpid()]
    for ending in (signal.SIGSTOP, signal.SIGKILL):  # So that none of several can clean up after another.
        for one in others:
            with suppress(psutil.NoSuchProcess):
                one.send_signal(ending)
    if others != victims:
        os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(watch)
