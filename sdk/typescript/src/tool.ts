import { runToReportTo } from "./run.ts";

/** Wraps a function, sync or async, so that its calls inside a run are reported. Outside one it only runs. */
export function tool<Arguments extends unknown[], Result>(
  name: string,
  implementation: (...input: Arguments) => Result,
): (...input: Arguments) => Result {
  return function (this: unknown, ...input) {
    const call = runToReportTo()?.call(name, input.length === 1 && isRecord(input[0]) ? input[0] : input);
    const finish = <T>(result: T): T => {
      call?.finish(result);
      return result;
    };
    const fail = (error: unknown): never => {
      call?.fail(error);
      throw error;
    };
    try {
      const result = implementation.apply(this, input);
      return result instanceof Promise ? (result.then(finish, fail) as Result) : finish(result);
    } catch (error) {
      return fail(error);
    }
  };
}

function isRecord(value: unknown): boolean {
  return typeof value === "object" && value !== null;
}
