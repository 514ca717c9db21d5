"""`python -m gateway.sandbox.janitor RUN` waits for its stdin to close, then removes that gateway's containers.

A container ends by itself when its pipe closes. This is for the two cases in which it cannot know: it was created
and not yet started, or the engine is stuck handing it input that it does not read.
"""

import sys
from contextlib import suppress

RUN_LABEL = "smartperfetto.run"

if __name__ == "__main__":
    sys.stdin.read()
    import time

    import docker

    api = docker.from_env().api
    for pause in (0, 2):  # the second look finds a container whose creation was still under way
        time.sleep(pause)
        for container in api.containers(all=True, quiet=True, filters={"label": f"{RUN_LABEL}={sys.argv[1]}"}):
            with suppress(docker.errors.APIError):
                api.remove_container(container["Id"], force=True)
