# Untried: no container engine has run this file.
#
#   docker compose up --detach
#   docker compose exec master strait-master token create
name: strait

x-service: &service
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {nofile: 1048576}

services:
  edge:
    <<: *service
    command: [strait-edge, serve]
    # The same port inside, since minions are told to subscribe on the one that the edge saw them dial.
    ports: ["443:443"]
    sysctls: {net.ipv4.ip_unprivileged_port_start: 443}
    volumes: ["./etc:/etc/strait:ro"]
    networks: {default: {ipv4_address: 172.28.45.10}}
  master:
    <<: *service
    command: [strait-master, serve]
    volumes: ["./etc:/etc/strait:ro", "data:/var/lib/strait"]

networks:
  default:
    ipam: {config: [{subnet: 172.28.45.0/24}]}

volumes:
  data:
