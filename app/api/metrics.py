"""Prometheus metrics. All but the count of requests come from the store or the queue."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeHistogramMetricFamily, GaugeMetricFamily

from app.api.dependencies import Jobs
from app.jobs.model import Job
from app.jobs.queue import Outcome, Workforce
from app.jobs.service import Stats
from core.report.model import Verdict

_STATES = get_args(Job.model_fields["state"].annotation)
_DURATIONS = "shapewright_job_duration_seconds"
_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, math.inf)

router = APIRouter(tags=["probes"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, jobs: Jobs) -> Response:
    """Jobs by state and verdict, the queue, the workers, durations and requests, in Prometheus's text format."""
    collector = _Collector(jobs.stats(), jobs.workforce(), dict(request.state.answers))
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Collector:
    stats: Stats
    workforce: Workforce | None
    answers: Mapping[tuple[str, int], int]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_store()
        yield GaugeMetricFamily(
            "shapewright_broker_up", "1 unless there is a broker that does not answer.", int(bool(self.workforce))
        )
        if self.workforce:
            yield from _of_the_workers(self.workforce)
        requests = CounterMetricFamily("shapewright_requests", "Answered by this server.", labels=["route", "status"])
        for (route, status), count in sorted(self.answers.items()):
            requests.add_metric([route, str(status)], count)
        yield requests

    def _of_the_store(self) -> Iterator[Metric]:
        """All are gauges, since they fall when jobs are deleted or expire."""
        yield _counts("shapewright_jobs", "state", _STATES, self.stats.by_state)
        yield _counts("shapewright_verdicts", "verdict", get_args(Verdict), self.stats.by_verdict)
        yield GaugeMetricFamily("shapewright_queue_depth", "Jobs that wait.", self.stats.by_state.get("queued", 0))
        oldest = self.stats.oldest_queued_s
        yield GaugeMetricFamily("shapewright_oldest_queued_job_seconds", "Since its upload began, or 0.", oldest)
        durations = sorted(self.stats.durations)
        buckets = [
            ("+Inf" if bound == math.inf else str(float(bound)), bisect_right(durations, bound)) for bound in _BUCKETS_S
        ]
        histogram = GaugeHistogramMetricFamily(_DURATIONS, "How long the kept jobs ran.", buckets, sum(durations))
        # In the text format it is a plain histogram, for which tools look for these two.
        histogram.add_sample(f"{_DURATIONS}_count", {}, len(durations))
        histogram.add_sample(f"{_DURATIONS}_sum", {}, sum(durations))
        yield histogram


def _of_the_workers(workforce: Workforce) -> Iterator[Metric]:
    yield GaugeMetricFamily("shapewright_workers", "Live ones that have this store.", workforce.workers)
    yield GaugeMetricFamily("shapewright_workers_with_another_store", "They run no job.", workforce.with_another_store)
    runs = CounterMetricFamily("shapewright_runs", "Of jobs, by how they came out.", labels=["outcome"])
    for outcome in get_args(Outcome):
        runs.add_metric([outcome], workforce.runs.get(outcome, 0))
    yield runs


def _counts(name: str, label: str, values: Iterable[str], counts: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, f"Kept jobs, by {label}.", labels=[label])
    for value in values:
        family.add_metric([value], counts.get(value, 0))
    return family
