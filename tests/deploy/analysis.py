"""The analysis that every deployment must be able to run."""

from tests.scripted_model import Call, Say

SCRIPT = [Call("execute_sql", {"sql": "SELECT 'rows: ' || count(*) AS n FROM slice"}), Say("The main thread slept.")]


def analyse(client, trace, model, backend, reader=None):
    """`reader` is another client, which follows the run."""
    model.script = list(SCRIPT)
    run = client.analyze(client.upload(trace), "Why was startup slow?", mode="fast")
    result = (reader or client).result(run)
    assert result["modelUsed"] and "The main thread slept." in result["conclusion"]
    assert result["manifest"]["sandbox"] == backend
    assert result["findings"][0]["scene"] == "startup"
    assert "rows: " in str(model.requests[-1].tool_results)
    assert "The main thread slept." in (reader or client).report(run)
    return result
