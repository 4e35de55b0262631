// A Compose project with all that clashes between checkouts.
import { POSTGRES_IMAGE } from "./engine/postgres_image.ts";

export function shopFiles(port: number): Record<string, string> {
  return {
    "Dockerfile": 'FROM $BASE\nCOPY code /www/code\nCMD ["httpd", "-f", "-p", "80", "-h", "/www"]\n',
    "code": "main",
    "compose.yaml": `name: shop
services:
  db:
    image: ${POSTGRES_IMAGE}
    container_name: shop-db
    ports: ["127.0.0.1:${port + 1}:5432"]
    volumes: [data:/data]
    healthcheck: { test: pg_isready, interval: 0.3s }
  web:
    build: .
    image: shop-web
    container_name: web
    stop_signal: KILL
    ports: ["${port}:80"]
    depends_on: { db: { condition: service_healthy } }
volumes:
  data: { name: shop-data }
networks:
  default: { name: shop-net }
`,
  };
}

/** The first of ten that nothing listens on. */
export function freePorts(): number {
  for (;;) {
    const first = 10_000 + 10 * Math.floor(Math.random() * 900);
    try {
      for (let port = first; port < first + 10; port++) Deno.listen({ port }).close();
      return first;
    } catch {
      continue;
    }
  }
}
