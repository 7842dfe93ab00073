import { InferenceSession, type Tensor } from "onnxruntime-node";

import { OnnxqError } from "../error.js";
import { messageOf } from "../failure.js";

export type Tensors = Record<string, Tensor>;

/** A model in onnxruntime-node. */
export class Session {
  private constructor(
    private readonly session: InferenceSession,
    private readonly shownAs: string,
  ) {}

  /** `shownAs` is the user's model, of which `file` may be an edited copy. */
  static async open(file: string, shownAs: string, threads: number): Promise<Session> {
    try {
      const options: InferenceSession.SessionOptions = {
        intraOpNumThreads: threads,
        logSeverityLevel: 4,
        enableMemPattern: false,
        // Sessions take turns, and one that spins would take the cores from the next.
        extra: { session: { intra_op: { allow_spinning: "0" } } },
      };
      return new Session(await InferenceSession.create(file, options), shownAs);
    } catch (error) {
      const message = `${shownAs} does not load in onnxruntime-node: ${messageOf(error)}`;
      throw new OnnxqError("input", message, "try a newer onnxruntime-node");
    }
  }

  get outputs(): readonly string[] {
    return this.session.outputNames;
  }

  /** Inputs that the model lacks are dropped. */
  async run(feed: Tensors, outputs = this.outputs): Promise<Tensors> {
    const taken = Object.entries(feed).filter(([name]) => this.session.inputNames.includes(name));
    try {
      return await this.session.run(Object.fromEntries(taken), outputs);
    } catch (error) {
      throw new OnnxqError("input", `${this.shownAs} does not run: ${messageOf(error)}`, "try onnxq's Python package");
    }
  }

  close(): Promise<void> {
    return this.session.release();
  }
}
