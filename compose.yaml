# A gateway for a team, on one machine. `scripts/compose` makes the secrets and images, and brings this up.
name: smartperfetto

x-hardened: &hardened
  image: smartperfetto/gateway:0.1.0
  pull_policy: never  # it is built here, and the name is not ours on any registry
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {core: 0}
  restart: unless-stopped

services:
  gateway:
    <<: *hardened
    depends_on:
      launcher: {condition: service_healthy}
    ports: ["127.0.0.1:${SMARTPERFETTO_BACKEND_PORT:-3000}:3000"]  # put TLS in front before you widen this
    environment:
      SMARTPERFETTO_SANDBOX: launcher
      SMARTPERFETTO_POLICY: /etc/production.toml
      SMARTPERFETTO_API_KEY_FILE: /run/secrets/api_key
      SMARTPERFETTO_MASTER_KEY_FILE: /run/secrets/master_key
      ANTHROPIC_API_KEY_FILE: /run/secrets/anthropic_api_key
    secrets: [api_key, master_key, anthropic_api_key]
    volumes:
      - data:/data
      - launcher:/run/launcher:ro
      - ./deploy/policy.toml:/etc/production.toml:ro
    tmpfs: ["/tmp:size=256m,uid=10001"]
    mem_limit: 2g
    pids_limit: 512
    stop_grace_period: 45s  # longer than SMARTPERFETTO_DRAIN_S

  # The Docker socket is root on the host, so only this holds it. It has no network, no secret and no data.
  launcher:
    <<: *hardened
    entrypoint: [python3, -m, gateway.sandbox.launcher_server]
    user: "0:10001"  # the socket's owner, with no capabilities
    network_mode: none
    environment:
      SMARTPERFETTO_POLICY: /etc/production.toml
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - launcher:/run/launcher
      - ./deploy/policy.toml:/etc/production.toml:ro
    healthcheck:
      test: [CMD, python3, -I, -S, -c, "import socket; socket.socket(socket.AF_UNIX).connect('/run/launcher/socket')"]
      interval: 2s
      start_period: 60s
    mem_limit: 1g
    pids_limit: 128

secrets:
  api_key: {file: ./secrets/api_key}
  master_key: {file: ./secrets/master_key}
  anthropic_api_key: {file: ./secrets/anthropic_api_key}

volumes:
  data:
  launcher:
