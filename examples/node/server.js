import { createServer } from "node:http";

createServer((_request, response) => response.end("high tide\n")).listen(3000);
