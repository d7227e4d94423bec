"""The one way in. Every front (HTTP, MCP, console, bridges) calls operations through here."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from postbell.hub import refusals
from postbell.hub.core import leaks, portions
from postbell.hub.core.capabilities import THE_HUB, Caller
from postbell.hub.core.ids import new_id, token_hash
from postbell.hub.core.operation import Act, Operation, Step
from postbell.hub.core.rates import Rates
from postbell.hub.core.replays import Replay
from postbell.hub.core.settings import Settings
from postbell.hub.core.signals import Signals
from postbell.hub.sessions import sessions
from postbell.hub.upkeep import setbacks
from postbell.hub.work import pools
from postbell.store.database import Database
from postbell.store.store import Store
from postbell.store.tables.members import ReplayRow, SessionRow
from postbell.store.transaction import Transaction
from postbell.wire.errors import Forbidden, RateLimited, Unauthorized, Unavailable

P = ParamSpec("P")
R = TypeVar("R")

Clock = Callable[[], float]

_MAX_KNOWN_TOKENS = 20_000
_FLOOD_PAUSE_SECS = (0.05, 0.45)


class Hub:
    def __init__(self, database: Database, settings: Settings, audit_key: bytes, clock: Clock = time.time) -> None:
        self.id = new_id("hub-")
        self.settings = settings
        self.clock = clock
        self.signals = Signals()
        self.store_name = database.name
        self.ready = asyncio.Event()
        """Set once dead runs are reaped. Until then only runners are served, and nothing rings."""
        self.swept_at = time.monotonic()
        self.leads_until = 0.0
        self._audit_key = audit_key
        self._store = Store(database, self.signals.send)
        self._latest_reading: float | None = None
        self._keeping_time = asyncio.Lock()
        self._rates = Rates(settings.rate_limit)
        self._known_tokens: dict[str, Caller] = {}

    @property
    def leads(self) -> bool:
        """Whether this is the one hub that sweeps, notifies and runs bridges."""
        return time.monotonic() < self.leads_until

    async def require_writable(self) -> None:
        await self._store.require_writable()

    def require_sweeping(self) -> None:
        if (idle := time.monotonic() - self.swept_at) > 5 * self.settings.sweep_secs + 5:
            raise Unavailable(
                f"No sweep has finished for {idle:.0f} seconds, so deadlines are not being kept. See the hub's log.",
                "sweeps_stopped",
            )

    async def keep_time(self) -> None:
        """If the clock has been set back, mend what that did before anybody reads or acts."""
        if self._latest_reading is None or self.clock() < self._latest_reading - setbacks.SLACK_SECS:
            async with self._keeping_time:
                latest = self._latest_reading or await self.read_unchecked(setbacks.last_reading)
                if (back := latest - self.clock()) > setbacks.SLACK_SECS:
                    seq: int | None = 0
                    while seq is not None:
                        seq = await self.write_unchecked(setbacks.bring_mail_back, seq)
                    await self.write_unchecked(setbacks.bring_timers_back, back)
                self._latest_reading = self.clock()
        self._latest_reading = max(self._latest_reading, self.clock())

    async def authenticate(self, token: str) -> Caller:
        """Who holds this token. It is remembered, unless their role can change; each call checks that it lives."""

        def identify(act: Act) -> tuple[Caller, bool]:
            return (caller := sessions.identify(act, token)), sessions.may_change_role(act, caller)

        digest = token_hash(token)
        if (caller := self._known_tokens.get(digest)) is None:
            caller, fleeting = await self._store.read(lambda tx: identify(self._act(tx, THE_HUB)), quick=True)
            if len(self._known_tokens) >= _MAX_KNOWN_TOKENS:
                self._known_tokens.clear()
            if not fleeting:
                self._known_tokens[digest] = caller
        return caller

    async def permit(self, caller: Caller, operation: Operation[Any, Any], message_ids: Sequence[str] = ()) -> None:
        """Refuse, on the record, an operation that the capability table does not grant.

        `call` does this itself. A front calls it first so that a refusal does not depend on valid arguments.
        """
        if operation.capability not in caller.capabilities:
            await self._meter(caller)
            raise await self._write(
                caller, lambda act: refusals.refuse(act, operation.name, operation.capability, message_ids)
            )

    async def call(self, caller: Caller, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self.call_once(None, caller, operation, *args, **kwargs)

    async def call_once(
        self, key: str | None, caller: Caller, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """As `call`, but a write that is repeated with the same idempotency key gets its first answer."""
        message_ids: Any = args[:1] if operation.names_message else getattr(args and args[0], "ids", ())
        await self.permit(caller, operation, message_ids)
        await self.keep_time()
        screened: Any = args

        def run(act: Act) -> R:
            return operation.run(act, *screened, **kwargs)

        try:
            if not operation.writes:
                return await self._store.read(lambda tx: run(self._act(tx, caller)), quick=operation.quick)
            if not operation.routine:
                await self._meter(caller)
            if leaks.suspected(args):
                screened = await self._store.read(lambda tx: leaks.screened(self._act(tx, caller), operation, args))
            replay = Replay.of(caller.member, key, operation, (args, kwargs)) if key and not operation.routine else None

            def write_last(end: Callable[[Act], R]) -> Awaitable[R]:
                if replay is None:
                    return self._write(caller, end)
                return self._write(caller, lambda act: replay.once(act, operation, lambda: end(act)), replay.row_key)

            if operation.steps and (steps := await self._plan(caller, operation.steps, screened, replay)):
                return await self._in_steps(caller, steps, write_last)
            return await write_last(run)
        except Forbidden as refusal:
            code = refusal.code
            await self._write(caller, lambda act: refusals.record(act, operation.name, message_ids, code))
            raise

    async def write_unchecked(self, work: Callable[Concatenate[Act, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Write as the hub itself, with no capability checked. Never for anything that a request asked for."""
        return await self._write(THE_HUB, lambda act: work(act, *args, **kwargs))

    async def read_unchecked(self, work: Callable[Concatenate[Act, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Read as the hub itself."""
        return await self._store.read(lambda tx: work(self._act(tx, THE_HUB), *args, **kwargs))

    async def purge_store(self, deadline: float) -> bool:
        return await self._store.purge(deadline)

    async def close(self) -> None:
        self.signals.close()
        await self._store.close()

    async def _plan(
        self, caller: Caller, cut: Callable[..., Sequence[Step]], args: Sequence[Any], replay: Replay | None
    ) -> Sequence[Step]:
        """No steps if the request needs no cutting, or has been answered before."""
        return await self._store.read(
            lambda tx: () if replay and tx.get(ReplayRow, replay.row_key) else cut(self._act(tx, caller), *args)
        )

    async def _in_steps(
        self, caller: Caller, steps: Sequence[Step], write_last: Callable[[Callable[[Act], R]], Awaitable[R]]
    ) -> R:
        """Others write between the steps."""

        def given(step: Step, so_far: Any) -> Callable[[Act], Any]:
            return lambda act: step(act, so_far)

        answer = None
        for step in steps[:-1]:
            with portions.after(answer):
                answer = await self._write(caller, given(step, answer))
        with portions.after(answer):
            return await write_last(given(steps[-1], answer))

    async def _write(self, caller: Caller, work: Callable[[Act], R], replay_key: str | None = None) -> R:
        def write(tx: Transaction) -> R:
            answer = work(act := self._act(tx, caller))
            pools.follow(act)
            return answer

        return await self._store.write(write, replay_key)

    def _act(self, tx: Transaction, caller: Caller) -> Act:
        act = Act(tx, round(float(self.clock()), 6), caller, self.settings, self._audit_key)
        if caller.session is not None:
            # In the operation's own transaction: a run that has ended can no longer slip a `done` in.
            if (session := tx.get(SessionRow, caller.session)) is None:
                raise Unauthorized(
                    "This token is from before the store was replaced. Ask for a new one.", "unknown_token"
                )
            sessions.require_live(act, session)
            sessions.require_same_role(act)
        return act

    async def _meter(self, caller: Caller) -> None:
        if not self._rates.allow(caller.session):
            # An instant refusal would let a client that ignores it keep the event loop busy, and after equal
            # pauses its connections would come back together, with writes that everyone else has to queue behind.
            await asyncio.sleep(random.uniform(*_FLOOD_PAUSE_SECS))
            raise RateLimited(
                f"This session is writing faster than {self.settings.rate_limit:g} a second, so this was not stored. "
                "Wait a second, then try again."
            )
