"""Routes for runs, the runner protocol, and jobs."""

from postbell.hub import jobs, runners, runs, waiting
from postbell.server.api.route import Call, Route
from postbell.server.requests import while_connected
from postbell.wire.jobs import EndJob, JobQuery, RenewJob, StartJob, Summarise
from postbell.wire.mail import Progress
from postbell.wire.runs import Changes, EndRun, Orders, Register, Renew, RunQuery, Take, Watch


async def _take(call: Call) -> Orders:
    return await while_connected(call.request, waiting.wait_for_orders(call.hub, call.caller, *call.args))


async def _watch(call: Call) -> Changes:
    return await while_connected(call.request, waiting.wait_for_changes(call.hub, call.caller, *call.args))


ROUTES = [
    Route("GET", "/v1/runs", runs.list_runs, "List runs", query=RunQuery),
    Route("GET", "/v1/runs/{id}", runs.show_run, "Show a run"),
    Route("GET", "/v1/runs/{id}/logs", runs.run_logs, "Read a run's output"),
    Route("POST", "/v1/runner/register", runners.register, "Declare a runner's agents", body=Register),
    Route("POST", "/v1/runner/take", runners.take, "Wait for runs to start", body=Take, serve=_take),
    Route("POST", "/v1/runner/renew", runners.renew, "Say which runs live", body=Renew),
    Route("POST", "/v1/runner/end", runners.end_run, "Say how a run ended", body=EndRun),
    Route("POST", "/v1/runner/watch", runners.changes, "Wait for agents' work to change", body=Watch, serve=_watch),
    Route("POST", "/v1/jobs", jobs.start_job, "Record a job's start", body=StartJob, status=201),
    Route("GET", "/v1/jobs", jobs.list_jobs, "List jobs", query=JobQuery),
    Route("GET", "/v1/jobs/{id}", jobs.show_job, "Show a job"),
    Route("POST", "/v1/jobs/{id}/renew", jobs.renew_job, "Say that a job lives", body=RenewJob),
    Route("POST", "/v1/jobs/{id}/progress", jobs.progress_job, "Post a job's milestone", body=Progress),
    Route("POST", "/v1/jobs/{id}/end", jobs.end_job, "Say how a job ended", body=EndJob),
    Route("POST", "/v1/jobs/{id}/cancel", jobs.cancel_job, "Ask for a job to be stopped"),
    Route("POST", "/v1/jobs/{id}/summary", jobs.summarise_job, "Interpret an ended job", body=Summarise),
]
