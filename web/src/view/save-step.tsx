import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { counted, formatBytes, formatShare, formatTime, sum } from "../format";
import { canSaveFolder, saveFolder, saveZip } from "../save";
import { floatPaths, sizesOf, type Output } from "../shrink";
import { useJob } from "./job";
import { Button, JobStatus, Notes, Step } from "./widgets";

function SizeBars({ output }: { output: Output }): JSX.Element {
  const { float, byMode } = sizesOf(output.report);
  const widest = Math.max(float, ...byMode.values());
  return (
    <ul class="bars">
      {[["fp32", float] as const, ...byMode].map(([dtype, bytes]) => (
        <li key={dtype}>
          <strong>{dtype}</strong>
          <span class="bar" style={{ width: `${(100 * bytes) / widest}%` }} />
          <span class="figure">{formatBytes(bytes)}</span>
          <span class="figure quiet">{formatShare(bytes, float)}</span>
        </li>
      ))}
    </ul>
  );
}

interface Props {
  output: Output;
  savesFloat: boolean;
  onSavesFloat: (savesFloat: boolean) => void;
}

export function SaveStep({ output, savesFloat, onSavesFloat }: Props): JSX.Element {
  const job = useJob();
  const [saved, setSaved] = useState<string>();
  const { name, report, parts } = output;
  const left = savesFloat ? [] : floatPaths(parts);
  const files = Object.entries(output.files).filter(([path]) => !left.includes(path));
  const variants = report.models.flatMap((model) => model.variants);
  const kept = variants.flatMap(({ path, kept: weights }) => weights.map((weight) => ({ path, ...weight })));
  const save = (how: typeof saveFolder) => () =>
    job.start("Saving", (control) => how({ name, files: Object.fromEntries(files) }, control), setSaved);

  return (
    <Step number={4} title="Save the result" aside={`Made in ${formatTime(1000 * report.seconds)}`} takesFocus>
      <SizeBars output={output} />
      <Notes
        notes={[
          ...report.warnings,
          ...variants.flatMap(({ mode, warnings }) => warnings.map((text) => `${mode}: ${text}`)),
        ]}
      />
      {kept.length > 0 && (
        <details>
          <summary>{counted(kept.length, "large weight")} stayed in float</summary>
          <ul class="rows">
            {kept.map((weight, index) => (
              <li key={index}>
                <span class="name">
                  {weight.name}{" "}
                  <span class="quiet">
                    in {weight.path}: {weight.reason}
                  </span>
                </span>
                <span class="figure">{formatBytes(weight.bytes)}</span>
              </li>
            ))}
          </ul>
        </details>
      )}
      <details>
        <summary>
          {counted(files.length, "file")} to save, {formatBytes(sum(files.map(([, file]) => file.size)))}
        </summary>
        <ul class="rows">
          {files.map(([path, file]) => (
            <li key={path}>
              <span class="name">{path}</span>
              <span class="figure">{formatBytes(file.size)}</span>
            </li>
          ))}
        </ul>
      </details>
      <div class="actions spread">
        <label class="tick">
          <input type="checkbox" checked={savesFloat} onChange={() => onSavesFloat(!savesFloat)} />
          Include the float model
        </label>
        <div class="actions">
          {canSaveFolder() && (
            <Button isOff={job.isRunning} onClick={save(saveFolder)}>
              Save as a folder
            </Button>
          )}
          <Button isPrimary isOff={job.isRunning} onClick={save(saveZip)}>
            Save as a zip
          </Button>
        </div>
      </div>
      <JobStatus job={job} done={saved && `Saved as ${saved}`} />
    </Step>
  );
}
