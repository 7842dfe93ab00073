import type { Mode, Target } from "onnxq";
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { ALL_MODES, MODES, modesOf, TARGETS } from "../choices";
import { counted, formatBytes, formatShare } from "../format";
import { predictSizes, shrink, type Output, type Sizes } from "../shrink";
import type { Source } from "../source";
import { useJob } from "./job";
import { Button, JobStatus, Step } from "./widgets";

/**
 * Gives no sizes while they are being worked out, or if that fails: making the variants will then say why. The function
 * gives up on them, which frees the processor for that work and for the trial's timings.
 */
function usePredictedSizes(source: Source, target: Target): [Sizes | undefined, () => void] {
  const [sizes, setSizes] = useState<Sizes>();
  const controller = useRef<AbortController | undefined>(undefined);
  const giveUp = (): void => controller.current?.abort();
  useEffect(() => {
    controller.current = new AbortController();
    const forget = (): void => setSizes(undefined);
    forget();
    predictSizes(source, target, { signal: controller.current.signal }).then(setSizes, forget);
    return giveUp;
  }, [source, target]);
  return [sizes, giveUp];
}

export function ShrinkStep({ source, onDone }: { source: Source; onDone: (output: Output) => void }): JSX.Element {
  const [target, setTarget] = useState<Target>("default");
  const [ticked, setTicked] = useState<Mode[]>(["q8", "q4f16"]);
  const [sizes, giveUpSizes] = usePredictedSizes(source, target);
  const job = useJob();
  const offered = modesOf(target);
  const modes = offered.filter((mode) => ticked.includes(mode));

  const make = (): void => {
    giveUpSizes();
    job.start("Starting", (control) => shrink(source, { modes, target }, control), onDone);
  };

  const card = (mode: Mode): JSX.Element => {
    const bytes = sizes?.byMode.get(mode);
    const toggle = (): void =>
      setTicked(ticked.includes(mode) ? ticked.filter((one) => one !== mode) : [...ticked, mode]);
    return (
      <label key={mode} class="mode">
        <input type="checkbox" checked={modes.includes(mode)} disabled={!offered.includes(mode)} onChange={toggle} />
        <strong>{mode}</strong>{" "}
        <span class="quiet use">{offered.includes(mode) ? MODES[mode].use : "Not for this target"}</span>
        <span class="size">
          {sizes && bytes !== undefined && (
            <>
              {formatBytes(bytes)} <span class="quiet">{formatShare(bytes, sizes.float)}</span>
            </>
          )}
        </span>
      </label>
    );
  };

  return (
    <Step
      number={3}
      title="Make it smaller"
      aside={sizes && `As a float ONNX model it takes ${formatBytes(sizes.float)}`}
    >
      <fieldset disabled={job.isRunning}>
        <legend class="unseen">Modes and target</legend>
        <div class="modes">{ALL_MODES.filter((mode) => MODES[mode].isCommon).map(card)}</div>
        <details>
          <summary>More modes</summary>
          <div class="modes">{ALL_MODES.filter((mode) => !MODES[mode].isCommon).map(card)}</div>
        </details>
      </fieldset>
      <div class="actions spread">
        <label>
          Target
          <select
            disabled={job.isRunning}
            value={target}
            onChange={({ currentTarget }) => setTarget(currentTarget.value as Target)}
          >
            {Object.entries(TARGETS).map(([name, runtimes]) => (
              <option key={name} value={name}>
                {runtimes} ({name})
              </option>
            ))}
          </select>
        </label>
        <Button isPrimary isOff={job.isRunning || modes.length === 0} onClick={make}>
          {modes.length > 0 ? `Make ${counted(modes.length, "variant")}` : "Tick a mode first"}
        </Button>
      </div>
      <JobStatus job={job} />
    </Step>
  );
}
