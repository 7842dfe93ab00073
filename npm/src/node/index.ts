// The package in Node.
import { apiOf } from "../api.js";
import { asOnnxqError } from "../failure.js";
import { perform } from "../verbs.js";
import { DiskWorkspace } from "./workspace.js";

export { type ErrorKind, OnnxqError } from "../error.js";
export type * from "../reports.js";
export type * from "../types.js";

export const { quantize, optimize, convert, inspect, contents, download } = apiOf(async (verb, input, options) => {
  const workspace = new DiskWorkspace(options);
  try {
    workspace.signal.throwIfAborted();
    return await perform(workspace, verb, input, options);
  } catch (error) {
    workspace.signal.throwIfAborted();
    throw asOnnxqError(error);
  } finally {
    await workspace.close();
  }
});
