# More workers: docker compose up --scale worker=4
x-shapewright: &shapewright
  build:
    context: .
    args:
      COMPILERS: ${COMPILERS:-}
  # Reaps job processes, and passes signals on.
  init: true
  environment:
    SHAPEWRIGHT_BROKER_URL: ${SHAPEWRIGHT_BROKER_URL:-redis://redis:6379/0}
    SHAPEWRIGHT_STORE_URL: ${SHAPEWRIGHT_STORE_URL:-/store}
    SHAPEWRIGHT_API_KEYS: ${SHAPEWRIGHT_API_KEYS:-}
  # Further SHAPEWRIGHT_* settings.
  env_file:
    - path: .env
      required: false
  volumes:
    - jobs:/store
  depends_on:
    redis:
      condition: service_healthy
  # A stop takes at most SHAPEWRIGHT_DRAIN_S and 12 seconds.
  stop_grace_period: ${STOP_GRACE_PERIOD:-40s}
  restart: unless-stopped

services:
  api:
    <<: *shapewright
    # The server answers to its machine's name, so other containers can call http://api:8000.
    hostname: api
    command: [shapewright, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      # Loopback only: without keys, whoever reaches this port can read every job.
      - "127.0.0.1:8000:8000"
    healthcheck:
      test: [CMD, python3, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
      interval: 15s
      start_period: 15s

  worker:
    <<: *shapewright
    command: [shapewright, worker]
    healthcheck:
      # A worker touches this file for as long as Redis answers it and its store is the right one.
      test: [CMD-SHELL, "find /data/worker-alive -mmin -1 | grep -q ."]
      interval: 15s
      start_period: 15s

  redis:
    image: redis:7.2-alpine
    # It keeps nothing: the queue is rebuilt from the store.
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --protected-mode, "no"]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s
    restart: unless-stopped

volumes:
  jobs:
