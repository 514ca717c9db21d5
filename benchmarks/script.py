"""The workload, and what is measured of it."""

QUESTION = "Why was startup slow?"
QUERIES = [
    "SELECT name, dur FROM slice ORDER BY dur DESC LIMIT 10",
    "SELECT pid, name FROM process WHERE name IS NOT NULL ORDER BY pid LIMIT 10",
    "SELECT state, sum(dur) AS total_ns FROM thread_state GROUP BY state",
    "SELECT cpu, count(*) AS switches FROM sched GROUP BY cpu",
    "SELECT name, count(*) AS calls FROM slice WHERE name GLOB 'binder*' GROUP BY name",
]
#: 300 tokens that meet the startup scene's contract, so that full mode asks for no repair.
ANSWER = " ".join(
    ("The warm start was slow because the main thread slept in one phase; remove the sleep. " * 19).split()[:300]
)
MEASURES = {
    "upload": "Upload to ready",
    "first": "Submit to first model request",
    "follow_up": "Follow-up to first model request",
    "tool": "Tool round trip",
    "report": "Submit to finished report",
    "unseen": "Unseen trace to report, no pause",
    "no_model": "Upload and diagnosis, no model",
    "eight": "8 unseen traces at once",
    "eight_warm": "The same, with 8 of each sandbox kept warm",
    "sustained": "Each of 12 back to back, refill included",
    "cpu": "CPU per analysis, refill included",
    "command": "Cold: one command, with a model",
    "command_no_model": "Cold: one command, no model",
    "cancel": "Cancel of an endless query",
    "first_kb": "First request, full mode, KB",
    "all_kb": "All requests, full mode, KB",
}
