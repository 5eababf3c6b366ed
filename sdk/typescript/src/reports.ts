import type { Call } from "./call.ts";
import type { Digester } from "./digests/digester.ts";
import type { Emit } from "./events.ts";
import { Lease, type LeaseOptions } from "./lease.ts";
import { type ModelCallOptions, modelCallFields } from "./model-call.ts";
import type { Run } from "./run.ts";
import { type RetryPolicy, retryFields } from "./run-options.ts";
import { GUARD_NOTE_PREFIX } from "./verdicts.ts";

export interface OutcomeOptions {
  /** Default: `checker`. The model's own word verifies nothing. */
  source?: "destination" | "checker" | "human" | "model";
  /** Only its digest is sent. */
  receipt?: unknown;
}

/** What a run can say of itself that does not depend on its state. */
export abstract class Reports {
  protected abstract readonly digester: Digester;
  protected abstract readonly emit: Emit;

  retryPolicy(policy: RetryPolicy): void {
    this.emit("retry_policy", retryFields(policy));
  }

  /** Reports durable evidence of the task's state (as a digest), a new estimate, or both. */
  progress(evidence: unknown, { estimateS }: { estimateS?: number } = {}): void {
    const { digester } = this;
    const digests = evidence != null && {
      progress: digester.digest(evidence),
      normalizer: digester.normalizer,
    };
    this.emit("progress", { ...digests, estimated_remaining_s: estimateS });
  }

  /** Reports that a model answered or failed. Count a token here or on a call, not on both. */
  modelCall(model?: string, options: ModelCallOptions = {}): void {
    this.emit("model_call", modelCallFields(this.digester, model, options));
  }

  /**
   * A person spoke, so a repeated call may be an answer to a repeated question. `automatic` marks a
   * harness's own prompt, such as "continue". Only a digest of `text` is sent.
   */
  userInput(text?: unknown, { automatic }: { automatic?: boolean } = {}): void {
    const isNote = typeof text === "string" && text.startsWith(GUARD_NOTE_PREFIX);
    this.emit("user_input", {
      automatic: automatic || isNote || undefined,
      signature: this.digester.userInput(text),
    });
  }

  /** Waits for another system. */
  waiting(options: LeaseOptions = {}): Lease {
    return new Lease(this.emit, "dependency", options);
  }

  release(leaseId: string): void {
    this.emit("lease_released", { lease_id: leaseId });
  }

  /** Reports that a call or a child was told to stop. */
  cancel(target: Call | Run | string): void {
    this.emit("cancel_requested", { target: idOf(target) });
  }

  /** Reports that it did stop. */
  acknowledge(target: Call | Run | string): void {
    this.emit("cancel_acknowledged", { target: idOf(target) });
  }

  outcome(verified: boolean, { source = "checker", receipt }: OutcomeOptions = {}): void {
    const receiptRef = receipt == null ? undefined : this.digester.digest(receipt);
    this.emit("outcome", { verified: Boolean(verified), source, receipt_ref: receiptRef });
  }
}

function idOf(target: Call | Run | string): string {
  return typeof target === "object" ? target?.id : target;
}
