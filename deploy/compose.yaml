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

x-site: &site
  <<: *confined
  working_dir: /var/lib/mosaic-site
  volumes:
    - type: bind
      source: ${MOSAIC_SITE:-/var/lib/mosaic-site}
      target: /var/lib/mosaic-site
    - type: bind
      source: ${MOSAIC_DATA:-/srv/mosaic/data}
      target: /srv/mosaic/data
      read_only: true

services:
  serve:
    <<: *coordinator
    profiles: [coordinator]
    command: [serve, consortium, "${MOSAIC_STUDY:-study}.json", --out, "runs/${MOSAIC_STUDY:-study}"]
    ports: ["${MOSAIC_PORT:-8443}:${MOSAIC_PORT:-8443}"]
    stop_signal: SIGINT
    restart: on-failure:5

  join:
    <<: *site
    profiles: [site]
    command: [join, site]
    environment: [https_proxy, no_proxy]
    restart: on-failure:5

  # docker compose run --rm admin coordinator roster consortium
  admin:
    <<: *coordinator
    profiles: [tools]
    network_mode: none

  # The rest is for Flower's runtime.

  # It owns the network namespace, so that a restart of the SuperLink leaves the port open.
  nginx:
    <<: *coordinator
    profiles: [flower-coordinator, tools]
    entrypoint: [nginx, -c, /var/lib/mosaic-coordinator/nginx.conf, -g, "daemon off;"]
    ports: ["${MOSAIC_PORT:-8443}:${MOSAIC_PORT:-8443}"]
    restart: unless-stopped

  # Never publish its port: whoever reaches it can run code at every site.
  link:
    <<: *coordinator
    profiles: [flower-coordinator, tools]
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

  node:
    <<: *site
    profiles: [flower-site]
    command: [flower, node, site]
    restart: unless-stopped
