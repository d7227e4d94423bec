"""What goes wrong, and how each fault is undone. Faults overlap, but a process suffers one at a time."""

import contextlib
import random
import signal
import threading
import time
from collections import Counter

import psutil

# Some are over at once. Others outlast a client's patience, a lease, the store's write lock, or a hub's lead.
_FREEZE_SECS = (0.3, 1, 2, 3.5, 5, 7)


class Faults:
    """`done` counts those that were delivered. `deaths` names processes that exited without being killed."""

    def __init__(self, stage, seed):
        self.done, self.deaths = Counter(), []
        self._stage, self._dice, self._round = stage, random.Random(f"{seed} faults"), []
        self._database_busy, self._counting = threading.Lock(), threading.Lock()
        self._kinds = {
            "kill hub": lambda dice: self._kill(dice.choice(stage.hubs), dice),
            "stop hub": lambda dice: self._freeze(dice.choice(stage.hubs), dice),
            "kill runner": lambda dice: self._kill(dice.choice(stage.runners), dice),
            "stop runner": lambda dice: self._freeze(dice.choice(stage.runners), dice),
            "kill run": lambda dice: self._signal_run(signal.SIGKILL, dice),
            "stop run": lambda dice: self._signal_run(signal.SIGSTOP, dice),
            "cut clients": lambda dice: stage.proxy.cut(),
            "lose answers": lambda dice: stage.proxy.lose_answers(dice.uniform(0.1, 0.5)),
        }
        if stage.postgres:
            self._kinds |= {
                "crash database": self._crash_database,
                "cut database": lambda dice: stage.database_proxy.cut(),
                "lose database answers": lambda dice: stage.database_proxy.lose_answers(dice.uniform(0.1, 0.5)),
            }

    def next(self):
        """The next fault, ready to call. They come in shuffled rounds, so even a short run has every kind."""
        self._round = self._round or self._dice.sample([*self._kinds], len(self._kinds))
        kind, dice = self._round.pop(), random.Random(self._dice.random())

        def strike():
            with contextlib.suppress(_Missed):
                self._kinds[kind](dice)
                with self._counting:
                    self.done[kind] += 1

        return strike

    def notice_death(self, service):
        if (status := service.process.poll()) is not None:
            self.deaths.append(f"{service.name} exited by itself with status {status}")
            service.start()

    def _kill(self, service, dice):
        with service.busy:
            self.notice_death(service)
            service.process.kill()
            service.process.wait()
            time.sleep(dice.uniform(0, 1 if service.url else 4))
            service.start()

    def _freeze(self, service, dice):
        with service.busy:
            self.notice_death(service)
            service.process.send_signal(signal.SIGSTOP)
            time.sleep(dice.choice(_FREEZE_SECS))
            service.process.send_signal(signal.SIGCONT)

    def _signal_run(self, number, dice):
        seconds, until = dice.choice(_FREEZE_SECS), time.monotonic() + 10
        while time.monotonic() < until:
            with contextlib.suppress(IndexError, psutil.NoSuchProcess):
                (run := dice.choice(self._stage.runs())).send_signal(number)
                break
            time.sleep(0.2)
        else:
            raise _Missed
        if number == signal.SIGSTOP:
            time.sleep(seconds)
            with contextlib.suppress(psutil.NoSuchProcess):
                run.resume()

    def _crash_database(self, dice):
        with self._database_busy:
            self._stage.postgres.stop()
            time.sleep(dice.uniform(0, 2))
            self._stage.postgres.start()


class _Missed(Exception):
    """No run was under way to strike."""
