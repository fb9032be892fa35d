import { randomBytes } from 'node:crypto';
import type { Untyped } from '../core/values/field.js';
import type { Range } from '../core/contracts/control.js';
import type { Mark, Order } from '../core/checkpoint/watermark.js';
import {
  BACKFILL_KEY,
  type Identity,
  type State,
  decodeState,
  encodeState,
  readMeta,
  newerFormat,
} from '../core/checkpoint/codec.js';
import { formatPoint } from '../core/values/time.js';

export const PLAN_FORMAT = 1;

/** `[since, until)`, in nanoseconds since 1970. */
export interface Span {
  readonly since: bigint;
  readonly until: bigint;
}

export interface Slice extends Span {
  /** Random, so that no state that another plan left behind is ever taken for this slice's. */
  readonly id: string;
  /** Set by the runner that is about to mark the slice finished. */
  readonly closing?: string | undefined;
  /** All of it is delivered. It stays listed until its state has been removed. */
  readonly finished?: boolean | undefined;
  /** It belonged to a plan that a reset dropped, and is listed only to have its state removed. */
  readonly dropped?: boolean | undefined;
}

/** What is left of a backfill. Its `until` is the cut. Whatever no slice covers has been delivered. */
export interface Plan extends Span {
  readonly v: number;
  /** Whether the state has been handed over to `sync`. */
  readonly done: boolean;
  readonly order: Order;
  readonly identity?: Identity | undefined;
  /** The highest time that a finished slice delivered. */
  readonly watermark?: bigint | undefined;
  /** The unit that the finished slices' times are cut to. Finer times count as `'second'`. */
  readonly precision?: Mark['precision'];
  /** A query that had records when the plan was made. */
  readonly knownQuery?: Range | undefined;
  /** The finished ranges whose walk ended in doubt, each with the spans of its mark. */
  readonly doubtful?: readonly (Span & Pick<Mark, 'spans'>)[] | undefined;
  /** Disjoint. */
  readonly slices: readonly Slice[];
}

export function isSpan(value: Untyped): boolean {
  return typeof value?.since === 'bigint' && typeof value.until === 'bigint';
}

function isWhole(plan: Untyped): boolean {
  if (plan.v > PLAN_FORMAT) return true;
  return (
    plan.v === PLAN_FORMAT &&
    isSpan(plan) &&
    typeof plan.done === 'boolean' &&
    ['asc', 'desc', 'any'].includes(plan.order) &&
    Array.isArray(plan.slices) &&
    plan.slices.every((slice: Untyped) => isSpan(slice) && typeof slice.id === 'string')
  );
}

export function readPlan(state: State): Plan | undefined {
  readMeta(state);
  const plan = decodeState<Plan>(state, BACKFILL_KEY, isWhole);
  if (plan && plan.v > PLAN_FORMAT) throw newerFormat('The stored backfill plan', plan.v, PLAN_FORMAT);
  return plan;
}

export function planChange(plan: Plan): [string, string] {
  return [BACKFILL_KEY, encodeState(plan)];
}

export function timeText(ticks: bigint): string {
  return String(formatPoint({ scale: 'time', ticks }));
}

/** The name of the sink that holds a slice's state. */
export function sliceName(name: string, { id }: { readonly id: string }): string {
  return `${name}.slice-${id}`;
}

export function randomId(): string {
  return randomBytes(6).toString('hex');
}

/** New slices that cover a span, divided at those of the cuts that lie inside it. */
export function slicesOf({ since, until }: Span, cuts: readonly bigint[]): Slice[] {
  if (since >= until) return [];
  const inside = [...new Set(cuts)].filter((cut) => cut > since && cut < until).toSorted((a, b) => (a < b ? -1 : 1));
  return [since, ...inside].map((start, index) => ({ id: randomId(), since: start, until: inside[index] ?? until }));
}

export function unfinished(plan: Plan | undefined): Slice[] {
  return plan?.slices.filter((slice) => !slice.finished) ?? [];
}

/** Puts what `replace` gives in the place of one slice. */
export function replaceSlice(plan: Plan, id: string, replace: (slice: Slice) => readonly Slice[]): Plan {
  return { ...plan, slices: plan.slices.flatMap((slice) => (slice.id === id ? replace(slice) : slice)) };
}

/** A slice that has shrunk to `kept`, between new slices for what it gave up. */
export function shrunk(slice: Slice, kept: Span, cuts: readonly bigint[]): Slice[] {
  if (slice.finished) return [slice];
  const below = slicesOf({ since: slice.since, until: kept.since }, cuts);
  const above = slicesOf({ since: kept.until, until: slice.until }, cuts);
  return [
    ...below,
    { ...slice, since: below.at(-1)?.until ?? slice.since, until: above[0]?.since ?? slice.until },
    ...above,
  ];
}

/** The share of the plan's range that lies outside these spans, from 0 to 1. */
export function shareDone(plan: Plan, left: readonly Span[]): number {
  const width = ({ since, until }: Span): number => Math.max(0, Number(until - since));
  return width(plan) === 0 ? 1 : Math.max(0, 1 - left.reduce((sum, span) => sum + width(span), 0) / width(plan));
}

/** A stored plan, for an operator to read. */
export interface BackfillStatus {
  readonly done: boolean;
  /** ISO times. `until` is the cut. */
  readonly since: string;
  readonly until: string;
  /** The share of the range that lies in finished slices, from 0 to 1. */
  readonly share: number;
  /** The slices that are left. Each has its state under the sink name `<name>.slice-<id>`. */
  readonly slices: readonly { readonly id: string; readonly since: string; readonly until: string }[];
}

/** `undefined` for a state that holds no plan. */
export function backfillStatus(state: State): BackfillStatus | undefined {
  const plan = readPlan(state);
  return plan && planStatus(plan);
}

export function planStatus(plan: Plan): BackfillStatus {
  const range = ({ since, until }: Span): { since: string; until: string } => ({
    since: timeText(since),
    until: timeText(until),
  });
  const left = unfinished(plan);
  const slices = left.map((slice) => ({ id: slice.id, ...range(slice) }));
  return { done: plan.done, ...range(plan), share: shareDone(plan, left), slices };
}
