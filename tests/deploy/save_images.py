"""`python -m tests.deploy.save_images FOLDER` saves the images that the cluster needs from Docker."""

import io
import os
import sys
from pathlib import Path

import docker

from gateway.sandbox.gateway_image import TAG
from gateway.sandbox.recipe import Recipe

if __name__ == "__main__":
    client = docker.from_env(timeout=600)
    tags = [Recipe.read(os.environ, kind).tag for kind in ("engine", "claude-agent-sdk", "openai-agents-sdk")]
    pause = f'FROM {tags[0]}\nENTRYPOINT ["/usr/bin/python3", "-IS", "-c", "import signal; signal.pause()"]'
    client.images.build(fileobj=io.BytesIO(pause.encode()), tag="smartperfetto/pause:test", rm=True)
    for number, tag in enumerate([*tags, TAG, "smartperfetto/pause:test"]):
        with Path(sys.argv[1], f"image-{number}.tar").open("wb") as file:
            file.writelines(client.api.get_image(tag))
