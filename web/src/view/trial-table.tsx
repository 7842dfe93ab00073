// One part's error and speed, with a row for each file and a column for each device.
import type { JSX } from "preact";

import { formatBytes, formatTime } from "../format";
import { tellsOfMemory } from "../problem";
import { timeOf } from "../trial/advice";
import { DEVICES } from "../trial/devices";
import { describeMetrics, verdictOf } from "../trial/metrics";
import type { Attempt, PartTrial } from "../trial/trial";
import { Notes } from "./widgets";

interface Props {
  trial: PartTrial;
  picked: Attempt | undefined;
  isRunning: boolean;
  onPick: (attempt: Attempt) => void;
}

function pace(time: number, floatTime: number): string {
  const ratio = Math.max(time / floatTime, floatTime / time);
  if (ratio < 1.05) return "as fast as fp32";
  return `${ratio.toFixed(ratio < 10 ? 1 : 0)}× ${time < floatTime ? "faster" : "slower"}`;
}

function Cell({ trial, attempt, isRunning, picked, onPick }: Props & { attempt: Attempt }): JSX.Element {
  const { file, device, outcome } = attempt;
  if (outcome.state === "failed") {
    return (
      <details class="failure">
        <summary>{tellsOfMemory(outcome.reason) ? "Too little memory to run it" : "It failed here"}</summary>
        <p class="verbatim">{outcome.reason}</p>
      </details>
    );
  }
  if (outcome.state !== "measured") {
    const pending = isRunning ? (outcome.state === "running" ? "Running…" : "Waiting") : "Not run";
    return <p class="quiet absent">{outcome.state === "skipped" ? outcome.reason : pending}</p>;
  }
  const float = trial.attempts.find((one) => one.file.dtype === "fp32" && one.device === device);
  const verdict = outcome.metrics && verdictOf(outcome.metrics);
  const isReference = file.dtype === "fp32" && !outcome.metrics;
  return (
    <label class="outcome">
      <input
        type="radio"
        name={trial.part.name}
        checked={attempt === picked}
        disabled={isRunning}
        onChange={() => onPick(attempt)}
      />
      <span class="unseen">
        {file.dtype} on {DEVICES[device]}:{" "}
      </span>
      <span class="line">
        <strong>{formatTime(outcome.milliseconds)}</strong>{" "}
        {float && float !== attempt && timeOf(float) < Infinity && (
          <span class="quiet">{pace(outcome.milliseconds, timeOf(float))}</span>
        )}
      </span>{" "}
      <span class="line">
        <span class={`badge ${verdict ?? ""}`}>{verdict ?? (isReference ? "reference" : "not compared")}</span>{" "}
        {describeMetrics(outcome.metrics ?? {}).map((text) => (
          <span key={text} class="quiet">
            {text}{" "}
          </span>
        ))}
      </span>
    </label>
  );
}

function notesOn({ attempts, fed }: PartTrial): string[] {
  const floats = attempts.filter(({ file }) => file.dtype === "fp32");
  return [
    fed?.isMadeUp === true && "Made-up inputs can show a broken file, but errors on real data may differ.",
    floats.every(({ outcome }) => outcome.state === "failed" || outcome.state === "skipped") &&
      "The float model did not run, so there is nothing to measure errors against. Try onnxq verify from a terminal.",
  ].filter((note) => note !== false);
}

export function TrialTable(props: Props): JSX.Element {
  const { part, attempts, fed } = props.trial;
  return (
    <div class="trial">
      <div class="title-row">
        <h3>{part.name}</h3>
        {fed && (
          <p class="quiet">
            Time for one {fed.unit}; error on {fed.description}
          </p>
        )}
      </div>
      <table aria-label={part.name}>
        <thead>
          <tr>
            <th scope="col">File</th>
            {[...new Set(attempts.map(({ device }) => device))].map((device) => (
              <th key={device} scope="col">
                {DEVICES[device]}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {[part.float, ...part.variants].map(({ dtype, bytes }) => (
            <tr key={dtype}>
              <th scope="row">
                {dtype} <span class="quiet">{formatBytes(bytes)}</span>
              </th>
              {attempts
                .filter(({ file }) => file.dtype === dtype)
                .map((attempt) => (
                  <td key={attempt.device}>
                    <Cell {...props} attempt={attempt} />
                  </td>
                ))}
            </tr>
          ))}
        </tbody>
      </table>
      <Notes notes={notesOn(props.trial)} />
    </div>
  );
}
