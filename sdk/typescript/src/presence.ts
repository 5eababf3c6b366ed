/** How a run shows that it is alive, and that it waits on purpose. */

import type { Services } from "./client.ts";
import { type Emit, type Fields, now, uniqueId } from "./events.ts";
import type { Run } from "./run.ts";

const SHORTEST_CHILDREN_LEASE_S = 600;

export interface LeaseOptions {
  /** Who has to act. A lease with no owner or no timeout explains no wait. */
  owner?: string;
  timeoutS?: number;
  leaseId?: string;
  /** Leases that share a batch count as one towards the limit on renewals. */
  batch?: string;
}

/** A run's word that it waits on purpose. */
export class Lease {
  readonly id: string;
  readonly #emit: Emit;
  readonly #fields: Fields;

  /** @internal */
  constructor(emit: Emit, kind: "approval" | "dependency", options: LeaseOptions, resumeRef?: string) {
    this.id = options.leaseId || uniqueId();
    this.#emit = emit;
    this.#fields = {
      lease_id: this.id,
      kind,
      owner: options.owner,
      batch: options.batch,
      resume_ref: resumeRef,
    };
    this.renew(options.timeoutS);
  }

  /** Moves the expiry to `timeoutS` from now. */
  renew(timeoutS: number | undefined): void {
    this.#emit("lease", {
      ...this.#fields,
      expires_at: timeoutS == null ? undefined : now() + Number(timeoutS),
    });
  }

  release(): void {
    this.#emit("lease_released", { lease_id: this.id });
  }
}

/** What an open run keeps up: its heartbeats, and one lease for as long as it has any open child. */
export class Presence {
  isOpen = false;
  readonly run: Run;
  readonly #reference = new WeakRef(this);
  readonly #services: Services;
  readonly #emit: Emit;
  readonly #parent: Presence | undefined;
  #children = 0;
  #lease: Lease | undefined;
  #replaceLeaseAt = 0;

  constructor(services: Services, run: Run, emit: Emit, parent: Presence | undefined) {
    this.run = run;
    this.#services = services;
    this.#emit = emit;
    this.#parent = parent;
  }

  open(): void {
    this.isOpen = true;
    this.#services.openRuns.add(this.#reference);
    if (this.#parent) this.#parent.#countChildren(1);
  }

  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#services.openRuns.delete(this.#reference);
    this.#keepLease();
    if (this.#parent) this.#parent.#countChildren(-1);
  }

  beat(): void {
    this.#emit("heartbeat");
    this.#keepLease();
  }

  #countChildren(change: number): void {
    this.#children += change;
    this.#keepLease();
  }

  #keepLease(): void {
    const waits = this.isOpen && this.#children > 0;
    const held = this.#lease;
    if (waits && held && now() < this.#replaceLeaseAt) return;
    const timeoutS = Math.max(SHORTEST_CHILDREN_LEASE_S, 4 * this.#services.heartbeatS);
    // Renewals are limited, but new leases of one batch count once.
    const options = { owner: "child runs", timeoutS, batch: "children" };
    this.#lease = waits ? new Lease(this.#emit, "dependency", options) : undefined;
    this.#replaceLeaseAt = now() + timeoutS / 2;
    held?.release();
  }
}
