# PostgreSQL, two hubs behind TLS, and a runner that can reach neither the database nor the owner's token.
# See docs/how-to/deploy.md.
name: postbell-team

x-postbell: &postbell
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true # Reaps what runs and jobs leave behind.
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hub: &hub
  <<: *postbell
  environment:
    POSTBELL_DATABASE: postgresql://postbell@database/postbell
    PGPASSWORD: ${DATABASE_PASSWORD:?Put DATABASE_PASSWORD in docker/.env}
    POSTBELL_PUBLIC_URL: https://${DOMAIN:-localhost}
  # One home for both: the same audit key, settings and bridge credentials.
  volumes: ["home:/data"]
  networks: [store, front]

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: postbell
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?Put DATABASE_PASSWORD in docker/.env}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postbell]
      interval: 2s
      retries: 30
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [store]

  hub-a:
    <<: *hub
    depends_on:
      database: { condition: service_healthy }

  hub-b:
    <<: *hub
    depends_on:
      hub-a: { condition: service_healthy }

  proxy:
    image: caddy:2
    restart: unless-stopped
    environment:
      DOMAIN: ${DOMAIN:-localhost}
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    networks: [front]

  runner:
    <<: *postbell
    profiles: [runner] # It needs a token, which only a running hub can give.
    command: [runner, --agents, /data/agents]
    environment:
      POSTBELL_URL: http://proxy:8750
      POSTBELL_TOKEN: ${RUNNER_TOKEN:-}
    healthcheck:
      disable: true # It listens on no port. `postbell status` shows whether the hubs hear from it.
    volumes: ["runner:/data"]
    networks: [front]

networks:
  front:
  store:
    internal: true

volumes:
  certificates:
  database:
  home:
  runner:
