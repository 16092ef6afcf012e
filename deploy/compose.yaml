# See "Services and containers" in docs/deployment.md.
name: mosaic

x-confined: &confined
  image: mosaic
  pull_policy: never
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-coordinator: &coordinator
  <<: *confined
  working_dir: /var/lib/mosaic-coordinator
  volumes:
    - type: bind
      source: ${MOSAIC_COORDINATOR:-/var/lib/mosaic-coordinator}
      target: /var/lib/mosaic-coordinator

services:
  # It owns the network namespace, so that a restart of the SuperLink leaves the port open.
  nginx:
    <<: *coordinator
    profiles: [coordinator, tools]
    entrypoint: [nginx, -c, /var/lib/mosaic-coordinator/nginx.conf, -g, "daemon off;"]
    ports: ["${MOSAIC_PORT:-8443}:${MOSAIC_PORT:-8443}"]
    restart: unless-stopped

  # Never publish its port: whoever reaches it can run code at every site.
  link:
    <<: *coordinator
    profiles: [coordinator, tools]
    command: [flower, link, consortium]
    network_mode: service:nginx
    depends_on:
      nginx: {condition: service_started, restart: true}
    restart: unless-stopped

  # docker compose run --rm submit study.json --out runs/study
  submit:
    <<: *coordinator
    profiles: [tools]
    entrypoint: [mosaic, flower, submit, consortium]
    network_mode: service:nginx
    depends_on: [link]
    stop_signal: SIGINT

  # docker compose run --rm admin coordinator roster consortium
  admin:
    <<: *coordinator
    profiles: [tools]
    network_mode: none

  node:
    <<: *confined
    profiles: [site]
    command: [flower, node, site]
    working_dir: /var/lib/mosaic-site
    volumes:
      - type: bind
        source: ${MOSAIC_SITE:-/var/lib/mosaic-site}
        target: /var/lib/mosaic-site
      - type: bind
        source: ${MOSAIC_DATA:-/srv/mosaic/data}
        target: /srv/mosaic/data
        read_only: true
    restart: unless-stopped
