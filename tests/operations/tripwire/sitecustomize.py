"""Makes a fault happen at an exact write of a real run. Python loads this into every process of that run.

Every stored file appears by a rename. Each one is logged, and the one that plan.json names sets off its
action just before it happens.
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
    with open(FOLDER / "writes", "a") as log:
        log.write(path.removeprefix(plan["out"] + "/") + "\n")
    matches = [line for line in (FOLDER / "writes").read_text().splitlines() if re.match(plan["at"], line)]
    if not re.match(plan["at"], path.removeprefix(plan["out"] + "/")) or len(matches) < plan["number"]:
        return
    try:
        (FOLDER / "tripped").touch(exist_ok=False)
    except FileExistsError:
        return
    if plan["action"] == "hold":
        deadline = time.monotonic() + 300
        while not (FOLDER / "released").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    elif plan["action"] == "kill all":
        kill_all()
    else:
        os.kill({"kill driver": DRIVER, "kill writer": os.getpid()}[plan["action"]], signal.SIGKILL)


def kill_all():
    """As a queue does at its time limit. All are stopped first, so that none can clean up."""
    import psutil

    family = [psutil.Process(DRIVER), *psutil.Process(DRIVER).children(recursive=True)]
    for ending in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                if process.pid != os.getpid():
                    process.send_signal(ending)
    os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(watch)
