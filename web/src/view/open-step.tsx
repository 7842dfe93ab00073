import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { droppedFolder, pickedFolder } from "../folder";
import { openFolder, openFromHub, type Source } from "../source";
import { useJob } from "./job";
import { Button, JobStatus, Step } from "./widgets";

/** Takes files that are dropped anywhere on the page, and says whether some are being dragged over it. */
function useDrop(onDrop: (transfer: DataTransfer) => void): boolean {
  const [depth, setDepth] = useState(0);
  const latest = useRef(onDrop);
  latest.current = onDrop;
  useEffect(() => {
    const listening = new AbortController();
    const on = (
      type: "dragenter" | "dragover" | "dragleave" | "drop",
      act?: (transfer: DataTransfer) => void,
    ): void => {
      const listener = (event: DragEvent): void => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        act?.(event.dataTransfer);
      };
      addEventListener(type, listener, { signal: listening.signal });
    };
    on("dragover");
    on("dragenter", () => setDepth((before) => before + 1));
    on("dragleave", () => setDepth((before) => Math.max(before - 1, 0)));
    on("drop", (transfer) => {
      setDepth(0);
      latest.current(transfer);
    });
    return () => listening.abort();
  }, []);
  return depth > 0;
}

function Picker({
  label,
  isFolder,
  onPick,
}: {
  label: string;
  isFolder: boolean;
  onPick: (files: File[]) => void;
}): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const pick = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    const files = [...(currentTarget.files ?? [])];
    // Lets the same files be picked again.
    currentTarget.value = "";
    onPick(files);
  };
  return (
    <>
      <Button onClick={() => input.current?.click()}>{label}</Button>
      <input ref={input} type="file" hidden multiple {...{ webkitdirectory: isFolder }} onChange={pick} />
    </>
  );
}

export function OpenStep({ onOpen }: { onOpen: (source: Source) => void }): JSX.Element {
  const job = useJob();
  const isDragging = useDrop((transfer) => {
    scrollTo(0, 0);
    job.start("Reading the model", async (control) => openFolder(await droppedFolder(transfer), control), onOpen);
  });
  const openPicked = (files: File[]): void =>
    job.start("Reading the model", (control) => openFolder(pickedFolder(files), control), onOpen);

  const openNamed = (event: Event & { currentTarget: HTMLFormElement }): void => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const field = (name: string): string | undefined => (form.get(name) as string).trim() || undefined;
    const options = { revision: field("revision"), accessToken: field("token"), hubUrl: field("hub") };
    job.start("Asking the Hub", (control) => openFromHub(field("model") ?? "", { ...options, ...control }), onOpen);
  };

  return (
    <Step number={1} title="Choose a model">
      <div class="ways">
        <div class={isDragging ? "drop over" : "drop"}>
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path d="M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2zM12 10.5v5m-2.2-2 2.2 2.2 2.2-2.2" />
          </svg>
          <strong>Drop a model or a folder</strong>
          <p class="quiet">ONNX files, or config.json with safetensors</p>
          <div class="actions">
            <Picker label="Choose files" isFolder={false} onPick={openPicked} />
            <Picker label="Choose a folder" isFolder onPick={openPicked} />
          </div>
        </div>
        <form class="hub" onSubmit={openNamed}>
          <label>
            Or name one on the Hugging Face Hub
            <input
              name="model"
              required
              placeholder="HuggingFaceTB/SmolLM2-135M-Instruct"
              autocapitalize="off"
              spellcheck={false}
            />
          </label>
          <details>
            <summary>Revision, token or mirror</summary>
            <label>
              Revision
              <input name="revision" placeholder="main" autocapitalize="off" spellcheck={false} />
            </label>
            <label>
              Access token, which is not stored
              <input name="token" type="password" autocomplete="off" />
            </label>
            <label>
              Address of the Hub
              <input name="hub" type="url" placeholder="https://huggingface.co" />
            </label>
          </details>
          <button class="primary">Download</button>
        </form>
      </div>
      <JobStatus job={job} />
    </Step>
  );
}
