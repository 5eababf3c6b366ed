import type { Emit } from "./events.ts";
import { now } from "./events.ts";
import { Lease } from "./lease.ts";
import type { Run } from "./run.ts";
import type { Services } from "./services.ts";

const SHORTEST_CHILDREN_LEASE_S = 600;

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
