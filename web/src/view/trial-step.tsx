import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import type { Output } from "../shrink";
import { recommend, runtimeCalls, TOLERATED_SLOWDOWN, transformersOptions, type Picks } from "../trial/advice";
import { findGpu, type Gpu } from "../trial/devices";
import { DEFAULT_TEXTS, MOST_SAMPLES, readMaterial } from "../trial/material";
import { runTrial, type Attempt, type PartTrial } from "../trial/trial";
import { useJob } from "./job";
import { TrialTable } from "./trial-table";
import { Button, JobStatus, Notes, Step } from "./widgets";

/** Fields for the kinds of data that the model reads. */
function MaterialFields({ output: { parts, files } }: { output: Output }): JSX.Element {
  const inputs = parts.map((part) => part.inputs.map(({ name }) => name));
  const takes = (input: string): boolean =>
    inputs.some((names) => names.includes(input) && !names.includes("encoder_hidden_states"));
  return (
    <>
      {takes("input_ids") && "tokenizer.json" in files && (
        <label>
          Texts to read, one on each line, up to {MOST_SAMPLES}
          <textarea name="text" rows={4} defaultValue={DEFAULT_TEXTS.join("\n")} />
        </label>
      )}
      {takes("pixel_values") && (
        <label>
          Pictures of your own, up to {MOST_SAMPLES}
          <input name="pictures" type="file" accept="image/*" multiple />
        </label>
      )}
      {(takes("input_features") || takes("input_values")) && (
        <label>
          Recordings of your own, up to {MOST_SAMPLES}
          <input name="sounds" type="file" accept="audio/*" multiple />
        </label>
      )}
    </>
  );
}

function Snippet({ title, code }: { title: string; code: string }): JSX.Element {
  const element = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState<string>();
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(code);
      setCopied(code);
    } catch {
      // The browser refuses the clipboard to this page; the visitor's own shortcut still works.
      if (element.current) getSelection()?.selectAllChildren(element.current);
    }
  };
  return (
    <figure class="snippet">
      <figcaption>{title}</figcaption>
      <code ref={element}>{code}</code>
      <Button onClick={() => void copy()}>{copied === code ? "Copied" : "Copy"}</Button>
    </figure>
  );
}

function Advice({ output, picks, savesFloat }: { output: Output; picks: Picks; savesFloat: boolean }): JSX.Element {
  const isRepository = "config.json" in output.files && picks.every(([, { file }]) => file.path.startsWith("onnx/"));
  const lacksFloat = !savesFloat && picks.some(([, { file }]) => file.dtype === "fp32");
  return (
    <>
      {isRepository ? (
        <Snippet title="Options for pipeline() in Transformers.js" code={transformersOptions(picks)} />
      ) : (
        <Snippet title="For onnxruntime-web" code={runtimeCalls(picks)} />
      )}
      <Notes
        notes={lacksFloat ? ['This loads the float model, so tick "Include the float model" before you save.'] : []}
      />
    </>
  );
}

export function TrialStep({ output, savesFloat }: { output: Output; savesFloat: boolean }): JSX.Element {
  const job = useJob();
  const form = useRef<HTMLFormElement>(null);
  const [gpu, setGpu] = useState<Gpu>();
  const [trials, setTrials] = useState<PartTrial[]>([]);
  /** The results that the visitor prefers to the suggested ones. */
  const [preferred, setPreferred] = useState(new Map<PartTrial, Attempt>());
  useEffect(() => void findGpu().then(setGpu), []);

  const start = (): void => {
    const fields = new FormData(form.current ?? undefined);
    const chosen = (name: string): File[] => (fields.getAll(name) as File[]).filter((file) => file.name !== "");
    setTrials([]);
    setPreferred(new Map());
    job.start(
      "Preparing the inputs",
      async ({ signal }, show) => {
        const material = await readMaterial(
          (fields.get("text") as string | null) ?? "",
          chosen("pictures"),
          chosen("sounds"),
        );
        return runTrial(output, material, gpu ?? (await findGpu()), {
          signal,
          onChange(partial, status) {
            setTrials(partial);
            show({ ...status, amount: `${status.done + 1} of ${status.total}` });
          },
        });
      },
      setTrials,
    );
  };

  const pickIn = (trial: PartTrial): Attempt | undefined =>
    job.isRunning ? undefined : (preferred.get(trial) ?? recommend(trial.attempts));
  const picks = trials
    .map((trial) => [trial.part.name, pickIn(trial)])
    .filter((pick): pick is Picks[number] => pick[1] !== undefined);
  return (
    <Step number={5} title="Try it on this device">
      <form ref={form} class="material">
        <MaterialFields output={output} />
      </form>
      <div class="actions spread">
        <div class="quiet">
          <p>Runs the float model and each variant in onnxruntime-web, as Transformers.js 4 does.</p>
          {gpu?.isPresent && <p>WebGPU runs on {gpu.name}.</p>}
        </div>
        <Button isPrimary isOff={job.isRunning} onClick={start}>
          Run the models
        </Button>
      </div>
      <JobStatus job={job} done={trials.length > 0 ? "The trial has finished." : undefined} />
      {gpu?.isPresent === false && (
        <Notes notes={[`WebGPU is not available, so models run in WebAssembly only. ${gpu.reason}`]} />
      )}
      {trials.map((trial) => (
        <TrialTable
          key={trial.part.name}
          trial={trial}
          isRunning={job.isRunning}
          picked={pickIn(trial)}
          onPick={(attempt) => setPreferred(new Map(preferred).set(trial, attempt))}
        />
      ))}
      {picks.length > 0 && picks.length === trials.length && (
        <>
          <Advice output={output} picks={picks} savesFloat={savesFloat} />
          <p class="quiet">
            The page suggests the smallest good file that takes at most {TOLERATED_SLOWDOWN} times as long as the float
            model. Pick another result to get its line.
          </p>
        </>
      )}
    </Step>
  );
}
