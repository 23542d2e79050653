# Copy env.example to .env and fill it in, then: docker compose up --detach
# Add --profile orthanc for an Orthanc that routes whatever it receives to cinebeat.
name: cinebeat

x-cinebeat: &cinebeat
  image: cinebeat
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - data:/var/lib/cinebeat
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

x-environment: &environment
  CINEBEAT_DATABASE_URL: postgresql+psycopg://cinebeat:${POSTGRES_PASSWORD:?set it in .env}@postgres/cinebeat
  CINEBEAT_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
  CINEBEAT_DESTINATIONS: ${DESTINATIONS:?set it in .env}
  CINEBEAT_SOURCES: ${SOURCES:-[]}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: cinebeat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cinebeat]
      interval: 5s

  # It needs no volume: the dispatcher publishes lost messages again.
  redis:
    image: redis:7.0
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]

  listener:
    <<: *cinebeat
    command: [listen]
    environment:
      <<: *environment
      CINEBEAT_LISTENER__HOST: 0.0.0.0
      CINEBEAT_LISTENER__ALLOWED_CALLERS: ${ALLOWED_CALLERS:?set it in .env}
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:11112:11112

  # One for each GPU: copy it, and change device_ids. With no GPU, remove the device and `deploy`.
  worker:
    <<: *cinebeat
    command: [work]
    environment:
      <<: *environment
      CINEBEAT_WORKER__DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["0"]
              capabilities: [gpu]

  web:
    <<: *cinebeat
    command: [web]
    environment:
      <<: *environment
      CINEBEAT_WEB__HOST: 0.0.0.0
      CINEBEAT_WEB__TLS__CERTIFICATE: /run/secrets/web_certificate
      CINEBEAT_WEB__TLS__KEY: /run/secrets/web_key
    secrets: [web_certificate, web_key]
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:8443:8080

  orthanc:
    profiles: [orthanc]
    image: jodogne/orthanc:1.10.1
    restart: unless-stopped
    environment:
      TCP_NODELAY: "1"
    volumes:
      - ./orthanc:/etc/orthanc:ro
      - orthanc:/var/lib/orthanc/db
    ports:
      - 127.0.0.1:4242:4242

secrets:
  web_certificate:
    file: ${WEB_CERTIFICATE:?set it in .env}
  web_key:
    file: ${WEB_KEY:?set it in .env}

volumes:
  data:
  postgres:
  orthanc:
