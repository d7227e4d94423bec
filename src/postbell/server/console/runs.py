"""Runs and background jobs, with their logs."""

from litestar import Response

from postbell.hub.jobs import jobs
from postbell.hub.runs import runs, stopping
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.jobs import JobQuery
from postbell.wire.runs import RunQuery, StopRun

_JOBS_PER_PAGE = 25


@page("/runs")
async def runs_page(visit: Visit) -> Response[str]:
    query = parse(RunQuery, visit.fields.given("agent", "kind", "state", "cursor"))
    return await visit.show("runs.html", runs=await visit.call(runs.list_runs, query))


@page("/runs/{id}")
async def run_page(visit: Visit) -> Response[str]:
    run = await visit.call(runs.show_run, visit.target)
    return await visit.show("run.html", run=run, log=await visit.call(runs.run_logs, run.id))


@action("/runs/{id}/stop")
async def stop_run(visit: Visit) -> Response[str]:
    run = await visit.call(stopping.stop_run, visit.target, parse(StopRun, visit.fields.given("reason")))
    return visit.go_back(f"Stopping {run.id}, a {run.kind} run of {run.agent}.", about=(run.id, f"/runs/{run.id}"))


@page("/jobs")
async def jobs_page(visit: Visit) -> Response[str]:
    query = parse(JobQuery, {**visit.fields.given("member", "status", "cursor"), "limit": _JOBS_PER_PAGE})
    return await visit.show("jobs.html", jobs=await visit.call(jobs.list_jobs, query))


@page("/jobs/{id}")
async def job_page(visit: Visit) -> Response[str]:
    return await visit.show("job.html", job=await visit.call(jobs.show_job, visit.target))


@action("/jobs/{id}/cancel")
async def cancel_job(visit: Visit) -> Response[str]:
    job = await visit.call(jobs.cancel_job, visit.target)
    return visit.go_back(f"Asked the supervisor of {job.id} to stop it.", about=(job.summary, f"/jobs/{job.id}"))
