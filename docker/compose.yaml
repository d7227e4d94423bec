# One hub with the embedded store, reachable from this machine only. See docs/how-to/deploy.md.
name: postbell

services:
  hub:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true # Reaps what runs and jobs leave behind.
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["home:/data"]

volumes:
  home:
