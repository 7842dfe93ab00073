// The Hugging Face Hub, through its own client.
import { downloadFile, HubApiError, listFiles, modelInfo } from "@huggingface/hub";

import { OnnxqError } from "./error.js";
import { messageOf } from "./failure.js";
import type { HubOptions } from "./types.js";
import { staysInside } from "./workspace.js";

const HUB_URL =
  /^(?:https?:\/\/)?(?:www\.)?(?:huggingface|hf)\.co\/([^/?#]+(?:\/[^/?#]+)??)(?:\/(?:tree|blob|resolve)\/([^/?#]+)[^?#]*)?\/?(?:[?#].*)?$/;
const NAME = /^\w[\w.-]*(\/\w[\w.-]*)?$/;

function hintFor(error: unknown): string {
  if (!(error instanceof HubApiError)) return "check the connection, and try again";
  if (error.statusCode === 404) return "check the name and the revision";
  if (![401, 403].includes(error.statusCode)) return "try again later";
  return "check the name; a private or gated model needs an access token, such as HF_TOKEN";
}

/** A model on the Hub. */
export class Repository {
  readonly name: string;
  /** The size of each file, by its path. */
  readonly files = new Map<string, number>();
  /** Of all downloads so far. */
  receivedBytes = 0;
  onBytes: (path: string) => void = () => undefined;
  #revision: string;
  readonly #client: { hubUrl: string; accessToken?: string; fetch: typeof fetch };

  /** `model` is a name or a URL. */
  constructor(model: string, { revision, accessToken, hubUrl, signal }: HubOptions) {
    const [, name = model.trim(), branch] = HUB_URL.exec(model.trim()) ?? [];
    if (!NAME.test(name)) {
      throw new OnnxqError(
        "input",
        `${JSON.stringify(model)} is neither a folder nor the name of a model on the Hugging Face Hub`,
        "check the path; a name looks like HuggingFaceTB/SmolLM2-135M-Instruct",
      );
    }
    if (accessToken && !accessToken.startsWith("hf_")) {
      throw new OnnxqError("usage", "the access token is not one of the Hugging Face Hub", 'those start with "hf_"');
    }
    this.name = name;
    this.#revision = revision ?? branch?.replace(/%2F/gi, "/") ?? "main";
    this.#client = {
      hubUrl: (hubUrl ?? "https://huggingface.co").replace(/\/+$/, ""),
      ...(accessToken ? { accessToken } : {}),
      fetch: (url, request) => fetch(url, { ...request, signal: signal ?? null }),
    };
  }

  get #parameters() {
    return { ...this.#client, repo: { type: "model", name: this.name }, revision: this.#revision } as const;
  }

  async list(): Promise<void> {
    try {
      for await (const file of listFiles({ ...this.#parameters, recursive: true })) {
        if (file.type === "file" && staysInside(file.path)) this.files.set(file.path, file.size);
      }
    } catch (error) {
      throw this.#failure("the list of files", error);
    }
  }

  /** Returns the commit that the revision is now, and keeps to it. */
  async pin(): Promise<string> {
    try {
      const { sha } = await modelInfo({ ...this.#parameters, name: this.name, additionalFields: ["sha"] });
      if (!/^[0-9a-f]{40}$/.test(sha)) throw new Error("the answer names no commit");
      return (this.#revision = sha);
    } catch (error) {
      throw this.#failure("the list of files", error);
    }
  }

  /** Throws unless the whole file arrives. */
  async *read(path: string): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    const size = this.files.get(path) ?? 0;
    const file = path.split("/").map(encodeURIComponent).join("/");
    const url = `${this.#client.hubUrl}/${this.name}/resolve/${encodeURIComponent(this.#revision)}/${file}`;
    let received = 0;
    // The client's stream keeps only the message of its error, and the hint depends on the status.
    let refusal: HubApiError | undefined;
    const fetchFile: typeof fetch = async (address, request) => {
      const response = await this.#client.fetch(address, request);
      if (!response.ok) refusal = new HubApiError(url, response.status);
      return response;
    };
    try {
      // With `downloadInfo` the client does not ask for an ETag, which not all mirrors send.
      const blob = await downloadFile({
        ...this.#parameters,
        path,
        fetch: fetchFile,
        downloadInfo: { url, size, etag: "" },
      });
      const reader = blob?.stream().getReader();
      for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
        received += next.value.length;
        this.receivedBytes += next.value.length;
        this.onBytes(path);
        yield next.value;
      }
      if (received !== size) throw new Error(`${received} of its ${size} bytes arrived`);
    } catch (error) {
      throw this.#failure(JSON.stringify(path), refusal ?? error);
    }
  }

  #failure(what: string, error: unknown): OnnxqError {
    const reason = error instanceof HubApiError ? `status ${error.statusCode}` : messageOf(error);
    return new OnnxqError("download", `cannot download ${what} of ${this.name}: ${reason}`, hintFor(error));
  }
}
