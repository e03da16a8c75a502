# docker compose up --build --detach --scale worker=4
# docker compose run --rm demo
name: turnguard

x-fleet: &fleet
  build: .
  init: true
  environment:
    TURNGUARD_URL: redis://redis:6379

services:
  redis:
    image: redis:8
    # A write lost in a crash could be a verdict, and an evicted key a run.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

  worker:
    <<: *fleet
    depends_on:
      redis: { condition: service_healthy }
    deploy: { replicas: 2 }
    stop_grace_period: 1m
    restart: unless-stopped

  demo:
    <<: *fleet
    command: [python, -m, workers.demo, --no-workers]
    depends_on:
      redis: { condition: service_healthy }
      worker: { condition: service_started }
    profiles: [demo]

volumes:
  redis:
