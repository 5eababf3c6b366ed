/** Opens every note of a guard, so that none is taken for a person's input. */
export const GUARD_NOTE_PREFIX = "[runvitals]";

/** A run's present verdict under one check. A newer server may send other checks, verdicts and fields. */
export interface Verdict {
  run_id: string;
  check: string;
  to: string;
  severity: string;
  evidence: Record<string, unknown>;
}
