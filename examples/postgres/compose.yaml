name: ledger
services:
  db:
    image: postgres:17-alpine
    container_name: ledger-db
    environment: { POSTGRES_HOST_AUTH_METHOD: trust }
    ports: ["127.0.0.1:5432:5432"]
    volumes: [data:/var/lib/postgresql/data]
    # Over TCP, which the image opens only once it has made its database.
    healthcheck: { test: pg_isready -h 127.0.0.1, interval: 1s, retries: 30 }
volumes:
  data:
