import type { JSX } from "preact";

import type { Footprint } from "../footprint";
import { formatBytes, formatShare } from "../format";
import { isCheckpoint, type Source } from "../source";
import { Notes, Step } from "./widgets";

function FootprintView({ footprint: { name, bytes, facts, shares, largest } }: { footprint: Footprint }): JSX.Element {
  return (
    <div class="footprint">
      <div class="title-row">
        <h3>{name}</h3>
        <p class="quiet">{facts.join(" · ")}</p>
        <strong class="figure">{formatBytes(bytes)}</strong>
      </div>
      <div class="stack" aria-hidden="true">
        {shares.map((share, index) => (
          <span key={index} style={{ flexGrow: share.bytes }} />
        ))}
      </div>
      <ul class="legend">
        {shares.map((share, index) => (
          <li key={index}>
            <span class="name">{share.name}</span>
            <span class="figure">{formatBytes(share.bytes)}</span>
            <span class="figure quiet">{formatShare(share.bytes, bytes)}</span>
          </li>
        ))}
      </ul>
      <details>
        <summary>The largest tensors</summary>
        <ul class="rows">
          {largest.map((tensor, index) => (
            <li key={index}>
              <span class="name">{tensor.name}</span>
              <span class="quiet">
                {tensor.type} {tensor.shape.join(" × ")}
              </span>
              <span class="figure">{formatBytes(tensor.bytes)}</span>
            </li>
          ))}
        </ul>
      </details>
    </div>
  );
}

export function BytesStep({ source }: { source: Source }): JSX.Element {
  const aside = `${source.name}, by ${isCheckpoint(source) ? "weight" : "operator"}`;
  return (
    <Step number={2} title="See where the bytes are" aside={aside} takesFocus>
      {source.footprints.map((footprint) => (
        <FootprintView key={footprint.name} footprint={footprint} />
      ))}
      <Notes notes={source.notes} />
    </Step>
  );
}
