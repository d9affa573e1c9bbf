"""The loop: read, call when it is due, and keep an order in force or hand the site back."""

import logging
import time
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gridhelm.client import GridhelmError, RefusedError
from gridhelm.connect.adapter import Adapter, AdapterError, Report
from gridhelm.connect.news import conditions_of, is_news, outdates
from gridhelm.connect.orders import NoOrderError, Order, order_of_answer, order_of_plan
from gridhelm.connect.paths import Json, Values, flatten
from gridhelm.connect.request import Draft, RequestBuilder, lacks_prices_ahead
from gridhelm.connect.service import Service
from gridhelm.connect.site import SiteFacts
from gridhelm.connect.writer import Writer

LONGEST_TICK_S = 1.0
RETRY = timedelta(seconds=5)
NEWS_SPACING = timedelta(seconds=1)
STEP_END = timedelta(seconds=6)
"""The service counts a call in a step's last 5 seconds for the next step, whose prices are not yet read."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    time: datetime
    request: Values = field(default_factory=dict)
    conditions: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Answered:
    call: Call
    values: Values
    valid_from: datetime
    valid_until: datetime


@dataclass(frozen=True)
class Outlook:
    """What is fetched once a step, beside the loop, so that it delays no order."""

    of: Answered
    site: SiteFacts | None
    plan: list[Json] | None
    saving: float | None


class Connector:
    def __init__(
        self, service: Service, adapter: Adapter, writer: Writer, every_s: float, background: Executor
    ) -> None:
        self._service, self._adapter, self._writer, self._background = service, adapter, writer, background
        self._every = timedelta(seconds=every_s)
        self._builder: RequestBuilder | None = None
        self._last_call = Call(datetime.fromtimestamp(0, UTC))
        self._next_call = self._last_call.time
        self._failure: str | None = None
        self._answer: Answered | None = None
        self._outlook: Outlook | None = None
        self._fetching: Future[Outlook] | None = None
        self._next_fetch = self._next_reload = self._next_call
        self._logged: list[str] = []
        self._is_stopped = False
        self.report = Report()

    def stop(self) -> None:
        """Takes no lock, so a signal's handler may call it."""
        self._is_stopped = True

    def run(self) -> None:
        tick_s = min(LONGEST_TICK_S, self._every.total_seconds() / 4)
        try:
            while not self._is_stopped:
                self.tick(datetime.now(UTC))
                until_call_s = (self._next_call - datetime.now(UTC)).total_seconds()
                time.sleep(until_call_s if 0 < until_call_s < tick_s else tick_s)
        finally:
            self._send(None, ["the connector has stopped"], datetime.now(UTC), is_last=True)

    def tick(self, now: datetime) -> None:
        if now < self._last_call.time:  # the clock was set back
            self._last_call, self._answer = Call(now), None
            self._next_call = self._next_fetch = self._next_reload = now
        if self._builder is None and now >= self._next_call:
            self._load_site(now)
        if self._builder is None:
            self._send(None, [str(self._failure)], now)
            return
        snapshot = self._adapter.read(now.astimezone(self._builder.site.zone))
        draft = self._builder.build(
            snapshot.readings, self.report.order.values if self.report.order else {}, now
        )
        problems = [*snapshot.problems, *draft.faults, *draft.problems]
        if draft.faults:
            self._next_call = now
            self._send(None, problems, now)
            return
        call = Call(now, draft.values, conditions_of(draft.values, now))
        if now >= self._next_call or self._has_news(call):
            self._call(call, draft)
        self._fetch_outlook(now)
        problems += [self._failure] if self._failure else []
        if self._builder.site.grid.get("day_ahead_prices") and lacks_prices_ahead(draft.values, now):
            problems.append("no prices ahead were found, though the site file has day_ahead_prices")
        try:
            order = self._order(call, self._builder.site)
        except NoOrderError as error:
            order, problems = None, [*problems, str(error)]
        self._send(order, problems, now)

    def _load_site(self, now: datetime) -> None:
        try:
            site = self._service.facts()
        except GridhelmError as error:
            self._failure, self._next_call = f"the service: {error}", now + min(self._every, RETRY)
            return
        if self._builder:
            self._builder.site = site
        else:
            self._builder = RequestBuilder(site, self._every.total_seconds(), now)

    def _has_news(self, call: Call) -> bool:
        last = self._last_call
        return call.time - last.time >= NEWS_SPACING and (
            is_news(last.request, call.request)
            or last.conditions.keys() != call.conditions.keys()
            or outdates(last.conditions, call.conditions)
        )

    def _call(self, call: Call, draft: Draft) -> None:
        self._last_call, now = call, call.time
        try:
            answer = self._service.dispatch(draft.body(self._service.site, now))
        except GridhelmError as error:
            if isinstance(error, RefusedError):  # what was sent is wrong, so no order that rests on it stands
                self._answer = self._outlook = self._fetching = None
                if now >= self._next_reload:  # the site file may have gained an asset
                    self._next_reload = now + self._every
                    self._load_site(now)
            self._failure, self._next_call = f"the service: {error}", now + min(self._every, RETRY)
            if self._answer and now < self._answer.valid_until:
                self._next_call = min(self._next_call, self._answer.valid_until)
            return
        start, end = (datetime.fromisoformat(answer[edge]) for edge in ("valid_from", "valid_until"))
        answer.pop("plan", None)
        self._failure, self._answer = None, Answered(call, flatten(answer), start, end)
        self._next_call = end if now + self._every > end - STEP_END else now + self._every
        if start > now:
            self._next_call = start

    def _order(self, call: Call, site: SiteFacts) -> Order:
        """While the service answers, news only brings the next call forward."""
        answer, outlook = self._answer, self._outlook
        if answer and self._failure and outdates(answer.call.conditions, call.conditions):
            raise NoOrderError("limits or jobs have changed since the last answer")
        if answer and call.time < answer.valid_until:
            return order_of_answer(answer.values, call.request)
        if not outlook or not outlook.plan or outdates(outlook.of.call.conditions, call.conditions):
            raise NoOrderError("no answer stands, and no plan fits")
        return order_of_plan(outlook.plan, site, call.request, call.time)

    def _fetch_outlook(self, now: datetime) -> None:
        """In each step, and when limits or jobs have changed. The last plan is kept until another comes."""
        assert self._builder is not None
        if self._fetching and self._fetching.done():
            fetched, self._fetching = self._fetching.result(), None
            self._builder.site = fetched.site or self._builder.site
            self._outlook = fetched if fetched.plan or not self._outlook else self._outlook
        answer, outlook = self._answer, self._outlook
        if not answer or self._failure or self._fetching or now < self._next_fetch:
            return
        if (
            not (outlook and outlook.plan)
            or outlook.of.valid_until != answer.valid_until
            or outdates(outlook.of.call.conditions, answer.call.conditions)
        ):
            self._next_fetch = now + self._every
            self._fetching = self._background.submit(self._outlook_of, answer, self._builder.site)

    def _outlook_of(self, answer: Answered, site: SiteFacts) -> Outlook:
        today = answer.valid_from.astimezone(site.zone).date()
        plan, saving = self._service.plan(), self._service.saving(today)
        try:
            return Outlook(answer, self._service.facts(), plan, saving)
        except GridhelmError:
            return Outlook(answer, None, plan, saving)

    def _send(
        self, order: Order | None, problems: list[str], now: datetime, *, is_last: bool = False
    ) -> None:
        problems = list(dict.fromkeys(problems + self._writer.write(order, now, is_last=is_last)))
        plan, saving = (self._outlook.plan, self._outlook.saving) if self._outlook else (None, None)
        currency = self._builder.site.definition.get("currency") if self._builder else None
        self.report = Report(order, problems, plan, saving, currency)
        try:
            self._writer.publish(self.report, now)
        except AdapterError as error:
            problems = list(dict.fromkeys([*problems, str(error)]))
        self._log(order, problems)

    def _log(self, order: Order | None, problems: list[str]) -> None:
        """Each line once, when it begins to hold."""
        state = f"control: gridhelm, by the {order.source}" if order else "control: local"
        warnings = {
            f"the service warns: {w['code']}": w
            for w in (order.values.get(("warnings",), []) if order else [])
        }
        lines = [*problems, *warnings, state]
        for line in [line for line in lines if line not in self._logged]:
            detail = f": {warnings[line]['message']}" if line in warnings else ""
            logger.log(logging.INFO if line == state else logging.WARNING, "%s%s", line, detail)
        self._logged = lines
