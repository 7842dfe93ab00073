// A plain static host for the page, and a mock of the Hub. Both listen on this machine only.
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

import sirv from "sirv";

import type { Tree } from "./models";

async function listen(context: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  context.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export interface Host {
  url: string;
  /** Files whose requests get no answer, or a 404. */
  faults: Map<string, "stall" | "missing">;
}

/** Serves the built page below the root, as project pages are. */
export async function hostPage(context: TestContext): Promise<Host> {
  const files = sirv("../build/web", { dev: true });
  const faults: Host["faults"] = new Map();
  const origin = await listen(context, (request, response) => {
    const file = /^\/page\/(.*)/.exec(request.url ?? "")?.[1];
    if (file === undefined || faults.get(file) === "missing") response.writeHead(404).end();
    else if (!faults.has(file)) files(Object.assign(request, { url: `/${file}` }), response);
  });
  return { url: `${origin}/page/`, faults };
}

export interface Hub {
  url: string;
  /** What happens half way through the weights. */
  fault?: "stall" | "break";
  /** The token without which nothing is served. */
  token?: string;
}

/** A Hub with the one repository owner/tiny, at the revision main. */
export async function mockHub(context: TestContext, tree: Tree): Promise<Hub> {
  const files = new Map(Object.entries(tree).map(([path, content]) => [path, Buffer.from(content)]));
  const hub: Hub = { url: "" };
  hub.url = await listen(context, ({ method, url = "", headers }, response) => {
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Access-Control-Allow-Headers", "authorization, range, *");
    response.setHeader("Access-Control-Expose-Headers", "*");
    const json = (status: number, body: unknown) =>
      response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
    if (method === "OPTIONS") return json(200, null);
    if (hub.token && headers.authorization !== `Bearer ${hub.token}`)
      return json(401, { error: "Invalid credentials" });
    if (url.startsWith("/api/models/owner/tiny/tree/main")) {
      return json(
        200,
        [...files].map(([path, { length }]) => ({ type: "file", path, size: length, oid: path })),
      );
    }
    const path = /^\/owner\/tiny\/resolve\/main\/([^?]*)/.exec(url)?.[1] ?? "";
    const file = files.get(path);
    if (!file) return json(404, { error: "Repository not found" });

    const [first = 0, last = file.length - 1] = headers.range?.match(/\d+/g)?.map(Number) ?? [];
    const body = file.subarray(first, last + 1);
    const range = `bytes ${first}-${first + body.length - 1}/${file.length}`;
    response.writeHead(headers.range ? 206 : 200, {
      ETag: `"${path}"`,
      "Content-Length": body.length,
      "Content-Range": range,
    });
    if (!hub.fault || !path.endsWith(".safetensors") || body.length === 1) return response.end(body);
    return response.write(body.subarray(0, body.length >> 1), () => hub.fault === "break" && response.destroy());
  });
  return hub;
}
