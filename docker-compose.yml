name: gridhelm

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Makes the API key and the database password on the first start, and keeps them after that.
  secrets:
    <<: *confined
    build: {context: ., target: serve}
    network_mode: none
    healthcheck: {disable: true}
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        cd /secrets
        for name in api_key database_password; do
          [ -s $$name ] || python -c "import secrets; print(secrets.token_hex(24))" > $$name
        done
        echo "*:*:*:gridhelm:$$(cat database_password)" > pgpass
    volumes: ["secrets:/secrets"]

  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: gridhelm
      POSTGRES_PASSWORD_FILE: /secrets/database_password
    volumes: ["database:/var/lib/postgresql/data", "secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gridhelm]
      interval: 5s
      start_period: 60s
    depends_on:
      secrets: {condition: service_completed_successfully}

  service:
    <<: *confined
    build: {context: ., target: serve}
    restart: unless-stopped
    stop_grace_period: 20s
    ports: ["127.0.0.1:${GRIDHELM_PORT:-8000}:8000"]
    environment:
      <<: &database
        GRIDHELM_DATABASE_URL: postgresql://gridhelm@database/gridhelm
        PGPASSFILE: /secrets/pgpass
      GRIDHELM_API_KEYS: ${GRIDHELM_API_KEYS:-}
      GRIDHELM_WORKERS: ${GRIDHELM_WORKERS:-}
    entrypoint: [sh, -ec]
    command:
      - GRIDHELM_API_KEYS="$${GRIDHELM_API_KEYS:-$$(cat /secrets/api_key)}" exec gridhelm serve
    volumes: ["models:/models", "spool:/data", "secrets:/secrets:ro"]
    depends_on:
      database: {condition: service_healthy}

  # GRIDHELM_CONNECT in .env holds the site and the options, as in docs/connect.md.
  connect:
    <<: *confined
    profiles: [connect]
    build: {context: ., target: serve}
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck: {disable: true}
    extra_hosts: ["host.docker.internal:host-gateway"]
    environment:
      GRIDHELM_CONNECT: ${GRIDHELM_CONNECT:-}
      GRIDHELM_API_KEY: ${GRIDHELM_API_KEY:-}
      GRIDHELM_HOME_ASSISTANT_TOKEN: ${GRIDHELM_HOME_ASSISTANT_TOKEN:-}
      GRIDHELM_MQTT_USERNAME: ${GRIDHELM_MQTT_USERNAME:-}
      GRIDHELM_MQTT_PASSWORD: ${GRIDHELM_MQTT_PASSWORD:-}
      GRIDHELM_CONNECT_CERTIFICATE: ${GRIDHELM_CONNECT_CERTIFICATE:-}
    working_dir: /input
    entrypoint:
      - sh
      - -efc
      - |
        export GRIDHELM_API_KEY="$${GRIDHELM_API_KEY:-$$(cat /secrets/api_key)}"
        [ -z "$$GRIDHELM_CONNECT_CERTIFICATE" ] || export SSL_CERT_FILE="$$GRIDHELM_CONNECT_CERTIFICATE"
        exec gridhelm connect --url http://service:8000 $$GRIDHELM_CONNECT "$$@"
      - gridhelm
    volumes: ["secrets:/secrets:ro", ".:/input:ro"]
    depends_on:
      service: {condition: service_healthy}

  # docker compose run --rm train train site.toml history.csv
  train:
    <<: *confined
    profiles: [train]
    build: {context: ., target: train}
    environment: *database
    working_dir: /input
    # It becomes the project folder's owner, so that what it writes there is yours. The service's group and
    # the one capability that it keeps let the two share the registry.
    user: root
    cap_add: [SETUID, SETGID, DAC_OVERRIDE]
    entrypoint:
      - sh
      - -ec
      - |
        umask 002
        exec setpriv --reuid="$$(stat -c %u .)" --regid=gridhelm --clear-groups \
          --inh-caps=+dac_override --ambient-caps=+dac_override gridhelm "$$@"
      - gridhelm
    volumes: ["models:/models", "secrets:/secrets:ro", ".:/input"]

volumes:
  database:
  models:
  secrets:
  spool:
