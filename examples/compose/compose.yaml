# Nothing here is for bosn. To develop, run `bosn docker compose up -d`; `bosn done` removes it all, data included.
services:
  db:
    image: postgres:17-alpine
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust # no port is published
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h localhost -U postgres
      interval: 1s
      retries: 60

  check:
    image: postgres:17-alpine
    profiles: [test]
    command: psql -h db -U postgres -c "SELECT 1"
    depends_on:
      db: { condition: service_healthy }

volumes:
  data:
