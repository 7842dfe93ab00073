// The steps, each of which appears once the one before has something for it.
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import type { Output } from "../shrink";
import { isCheckpoint, type Source } from "../source";
import { BytesStep } from "./bytes-step";
import { OpenStep } from "./open-step";
import { SaveStep } from "./save-step";
import { ShrinkStep } from "./shrink-step";
import { TrialStep } from "./trial-step";

/** State with a key that changes with it, so that the steps which show it start afresh. */
function useKeyed<Value>(): [{ value: Value; key: number } | undefined, (value: Value) => void] {
  const [state, setState] = useState<{ value: Value; key: number }>();
  return [state, (value) => setState((before) => ({ value, key: (before?.key ?? 0) + 1 }))];
}

function SourceSteps({ source }: { source: Source }): JSX.Element {
  const [output, setOutput] = useKeyed<Output>();
  // Someone who brought a float model has it already.
  const [savesFloat, setSavesFloat] = useState(isCheckpoint(source));
  return (
    <>
      <BytesStep source={source} />
      <ShrinkStep source={source} onDone={setOutput} />
      {output && (
        <SaveStep
          key={`save ${output.key}`}
          output={output.value}
          savesFloat={savesFloat}
          onSavesFloat={setSavesFloat}
        />
      )}
      {output && <TrialStep key={`trial ${output.key}`} output={output.value} savesFloat={savesFloat} />}
    </>
  );
}

export function App(): JSX.Element {
  const [source, setSource] = useKeyed<Source>();
  return (
    <>
      <OpenStep onOpen={setSource} />
      {source && <SourceSteps key={source.key} source={source.value} />}
    </>
  );
}
