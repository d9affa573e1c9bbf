"""What the service tells of itself: Prometheus metrics, and a log line for each decision."""

import logging
import os
from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from gridhelm.dispatch.standing import Standing, Status
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.fleet import Fleet
from gridhelm.runtime.last_calls import LastCalls
from gridhelm.runtime.ledger import Ledger

BUCKETS_S = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
SHARED_COUNTS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Names the folder through which prometheus_client adds up the counts of several workers."""
DISPATCH_CODES = (200, 401, 403, 404, 409, 422, 500, 503)
WARNING_CODES = (
    "unserved_load", "unserved_ahead", "surplus", "reserve_miss", "no_grid_former", "fallback",
    "soc_out_of_range", "generator_out_of_range", "negative_load", "odd_timestamp", "clock_skew",
    "job_cannot_finish", "jobs_exceed_supply", "deadline_passed", "load_state_unknown", "soc_target_missed",
    "windows_overlap", "window_passed", "window_within_step", "window_gave_way", "override_unused",
    "reading_ignored", "wild_reading", "wild_forecast", "forecast_unused", "no_plan",
    "out_of_training_range", "profile_incomplete", "model_refused", "model_misfit", "site_file_refused",
)  # fmt: skip

logger = logging.getLogger(__name__)


class Metrics(Collector):
    def __init__(self, fleet: Fleet, ledger: Ledger, last_calls: LastCalls) -> None:
        self._fleet, self._ledger, self._last_calls = fleet, ledger, last_calls
        self._exposed = CollectorRegistry()
        self._exposed.register(self)
        if SHARED_COUNTS_VARIABLE in os.environ:
            MultiProcessCollector(self._exposed)  # type: ignore[no-untyped-call]
            registry = None
        else:
            ProcessCollector(registry=self._exposed)
            registry = self._exposed
        self.request_seconds = Histogram(
            "gridhelm_request_seconds",
            "Time to answer",
            ["route", "code"],
            buckets=BUCKETS_S,
            registry=registry,
        )
        self._solve_seconds = Histogram(
            "gridhelm_solve_seconds", "Time to solve", buckets=BUCKETS_S, registry=registry
        )
        self._decisions = Counter(
            "gridhelm_decisions", "Decisions stored", ["site", "status"], registry=registry
        )
        self._warnings = Counter("gridhelm_warnings", "Warnings sent", ["site", "code"], registry=registry)
        self._unbalance_kw = Gauge(
            "gridhelm_unbalance_kw",
            "Of the latest decision",
            ["site"],
            registry=registry,
            multiprocess_mode="mostrecent",
        )

        self._peak_kw = Gauge(
            "gridhelm_peak_kw",
            "So far in the billing period",
            ["site", "charge"],
            registry=registry,
            multiprocess_mode="mostrecent",
        )
        self._jobs_short_kwh = Gauge(
            "gridhelm_jobs_short_kwh",
            "What the jobs will lack at their deadlines",
            ["site"],
            registry=registry,
            multiprocess_mode="mostrecent",
        )
        self._order_changes = Counter(
            "gridhelm_order_changes",
            "Answers with another band or mode than the one before",
            ["site"],
            registry=registry,
        )

    def report(self, answer: Answer, solve_ms: float, standing: Standing | None) -> None:
        codes = [warning.code for warning in answer.warnings]
        self._solve_seconds.observe(solve_ms / 1e3)
        self._decisions.labels(answer.site, answer.status).inc()
        self._unbalance_kw.labels(answer.site).set(answer.unbalance_kw)
        if answer.demand_meter:
            for charge, peak_kw in answer.demand_meter.peak_kw.items():
                self._peak_kw.labels(answer.site, charge).set(peak_kw)
        if answer.flexible_loads:
            self._jobs_short_kwh.labels(answer.site).set(
                sum(load.short_kwh for load in answer.flexible_loads.values())
            )
        modes = {name: point.mode for name, point in answer.batteries.items()}
        is_new = standing is None or (standing.order.modes, standing.order.grid_band) != (
            modes,
            answer.grid_band,
        )
        self._order_changes.labels(answer.site).inc(is_new)
        for code in codes:
            self._warnings.labels(answer.site, code).inc()
        fields = {
            "decision_id": answer.id,
            "site": answer.site,
            "status": answer.status,
            "model_version": answer.model_version,
            "unbalance_kw": answer.unbalance_kw,
            "solve_ms": round(solve_ms, 3),
            "warnings": codes,
        }
        logger.info("decision", extra=fields)

    def exposition(self) -> bytes:
        # A counter that first appears at 1 shows no increase, so no alert would fire on its first event.
        for site, status in product(self._fleet.sites, get_args(Status)):
            self._decisions.labels(site, status)
        for site, code in product(self._fleet.sites, WARNING_CODES):
            self._warnings.labels(site, code)
        for status in DISPATCH_CODES:
            self.request_seconds.labels("/dispatch", status)
        return generate_latest(self._exposed)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "gridhelm_spool_depth", "Decisions awaiting the database", self._ledger.store.spool_depth
        )
        yield GaugeMetricFamily(
            "gridhelm_database_up", "1 while the database answers", self._ledger.database_up
        )
        active = GaugeMetricFamily(
            "gridhelm_active_model", "1 for the model that decides", labels=["site", "version"]
        )
        for served in self._fleet.sites.values():
            active.add_metric([served.name, served.version or ""], served.version is not None)
        yield active
        last_call = GaugeMetricFamily(
            "gridhelm_last_call_timestamp_seconds", "Of the site's last stored decision", labels=["site"]
        )
        for site in self._fleet.sites:
            if (made_ms := self._last_calls.made_ms.get(site)) is not None:
                last_call.add_metric([site], made_ms / 1e3)
        yield last_call
