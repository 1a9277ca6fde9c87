# One server with its data in a volume. No image is published, so the first start builds one. In this folder:
#
#   (umask 077; echo "UNLESS_TOKEN=$(openssl rand -hex 32)" >> .env)
#   docker compose up --build --detach
name: unless

services:
  unless:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: unless
    # The name is that of the local build, and must not be looked up in a registry.
    pull_policy: build
    # UNLESS_RESTORE may name a backup in the folder config.
    command: >-
      serve --data=/data --listen=0.0.0.0:7420 --config=/etc/unless/unless.toml
      ${UNLESS_RESTORE:+--restore=/etc/unless/${UNLESS_RESTORE}}
    environment:
      UNLESS_TOKEN: ${UNLESS_TOKEN:?set it in .env, to the output of openssl rand -hex 32}
    # The secrets that unless.toml names go here too.
    env_file:
      - path: .env
        required: false
    # The API has no TLS here, so only this machine reaches it.
    ports:
      - 127.0.0.1:7420:7420
    volumes:
      - data:/data
      # A mount of the file alone would keep its old content after an editor has replaced it.
      - ./config:/etc/unless:ro
    tmpfs:
      - /tmp:mode=1777
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Running deliveries get 20 s, and the rest of a stop may take as long again.
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, /usr/local/bin/unless, stats]
      interval: 30s
      timeout: 15s
      start_period: 60s

volumes:
  data:
