"""Prometheus metrics. They are read from the store, so every server of one store gives the same."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeHistogramMetricFamily, GaugeMetricFamily

from app.api.dependencies import Jobs
from app.jobs.model import Job
from app.jobs.service import Stats
from core.report.model import Verdict

_STATES = get_args(Job.model_fields["state"].annotation)
_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, math.inf)

router = APIRouter(tags=["probes"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(jobs: Jobs) -> Response:
    """Jobs by state and verdict, the queue's depth, and durations, in Prometheus's text format."""
    return Response(generate_latest(_JobCollector(jobs.stats())), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _JobCollector:
    """All are gauges, since they fall when jobs are deleted or expire."""

    stats: Stats

    def collect(self) -> Iterator[Metric]:
        yield _counts("shapewright_jobs", "state", _STATES, self.stats.by_state)
        yield _counts("shapewright_verdicts", "verdict", get_args(Verdict), self.stats.by_verdict)
        yield GaugeMetricFamily("shapewright_queue_depth", "Jobs that wait.", self.stats.by_state.get("queued", 0))
        durations = sorted(self.stats.durations)
        buckets = [
            ("+Inf" if bound == math.inf else str(float(bound)), bisect_right(durations, bound)) for bound in _BUCKETS_S
        ]
        yield GaugeHistogramMetricFamily(
            "shapewright_job_duration_seconds", "How long the kept jobs ran.", buckets, sum(durations)
        )


def _counts(name: str, label: str, values: Iterable[str], counts: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, f"Kept jobs, by {label}.", labels=[label])
    for value in values:
        family.add_metric([value], counts.get(value, 0))
    return family
