"""Routes for runs, the runner protocol, and jobs."""

from postbell.hub import waiting
from postbell.hub.jobs import jobs
from postbell.hub.runs import runners, runs, stopping
from postbell.hub.work import landing
from postbell.server.api.route import Call, Route
from postbell.server.requests import while_connected
from postbell.wire.runner_protocol import Changes, Orders, Take, Watch


async def _take(call: Call, request: Take) -> Orders:
    return await while_connected(call.request, waiting.wait_for_orders(call.hub, call.caller, request))


async def _watch(call: Call, request: Watch) -> Changes:
    return await while_connected(call.request, waiting.wait_for_changes(call.hub, call.caller, request))


ROUTES = [
    Route("GET", "/v1/runs", runs.list_runs, "List runs"),
    Route("GET", "/v1/runs/{id}", runs.show_run, "Show a run"),
    Route("GET", "/v1/runs/{id}/logs", runs.run_logs, "Read a run's output"),
    Route("POST", "/v1/runs/{id}/stop", stopping.stop_run, "Stop a run, and set its task aside"),
    Route("POST", "/v1/runner/register", runners.register, "Declare a runner's agents"),
    Route("POST", "/v1/runner/take", runners.take, "Wait for runs to start", serve=_take),
    Route("POST", "/v1/runner/renew", runners.renew, "Say which runs live"),
    Route("POST", "/v1/runner/end", runners.end_run, "Say how a run ended"),
    Route("POST", "/v1/runner/watch", runners.changes, "Wait for agents' work to change", serve=_watch),
    Route("POST", "/v1/runner/recheck", runners.recheck, "Have a checker's held reviews checked again"),
    Route("POST", "/v1/messages/{id}/land", landing.land, "Say, as a checker, that the work is being pushed"),
    Route("POST", "/v1/messages/{id}/hold", landing.hold, "Say, as a checker, that the repository is at fault"),
    Route("POST", "/v1/jobs", jobs.start_job, "Record a job's start", status=201),
    Route("GET", "/v1/jobs", jobs.list_jobs, "List jobs"),
    Route("GET", "/v1/jobs/{id}", jobs.show_job, "Show a job"),
    Route("POST", "/v1/jobs/{id}/renew", jobs.renew_job, "Say that a job lives"),
    Route("POST", "/v1/jobs/{id}/progress", jobs.progress_job, "Post a job's milestone"),
    Route("POST", "/v1/jobs/{id}/end", jobs.end_job, "Say how a job ended"),
    Route("POST", "/v1/jobs/{id}/cancel", jobs.cancel_job, "Ask for a job to be stopped"),
    Route("POST", "/v1/jobs/{id}/summary", jobs.summarise_job, "Interpret an ended job"),
]
