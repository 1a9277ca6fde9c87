import type { components } from "./openapi.js";

export type Wire = components["schemas"];

/** A time to send. Times come back as RFC 3339 strings, since a Date would drop their microseconds. */
export type Time = Date | string;

/** A duration to send: milliseconds, or a string such as "90s", "1h30m" or "7d". */
export type Duration = number | string;

export const timeFields = ["at", "issued_at", "until", "due_from", "due_to"] as const;
export const durationFields = ["after", "grace", "start_within", "give_up_after", "max_wait", "jitter", "every", "wait", "for"] as const;

type Camel<Name> = Name extends `${infer Head}_${infer Tail}` ? `${Head}${Capitalize<Camel<Tail>>}` : Name;

/** An answer of the server, with its fields in camel case and its payloads of type P. */
export type Answer<T, P = unknown> = T extends (infer Item)[]
  ? Answer<Item, P>[]
  : T extends object
    ? { [K in keyof T as Camel<K>]: K extends "payload" ? P : Answer<T[K], P> }
    : T;

type Widened<K> = K extends (typeof timeFields)[number] ? Time : K extends (typeof durationFields)[number] ? Duration : never;

/** The fields of a request in camel case, less those that a method takes as arguments. */
export type Fields<T, Given = never> = { [K in keyof T as Camel<Exclude<K, Given>>]?: T[K] | Widened<K> | undefined };

export interface CallOptions {
  /** Ends the call and its repeats. */
  signal?: AbortSignal | undefined;
}

export type Options<Name extends keyof Wire> = Fields<Wire[Name], "kind" | "key" | "payload"> & CallOptions;

/** A step of a sequence. Its `after` counts from the stamp. With no payload, it has that of its schedule. */
export type Step<P = unknown> = ({ after: Duration; at?: never } | { at: Time; after?: never }) & { payload?: P };

/** The options of a schedule. With no P, they fit every kind, and their steps have no payloads of their own. */
export type ScheduleOptions<P = never> = Omit<Options<"ScheduleRequest">, "sequence"> & { sequence?: readonly Step<P>[] | undefined };
export type CountdownOptions = Omit<Options<"KindRequest">, "for" | "series">;
export type SeriesPauseOptions = Omit<CountdownOptions, "issuedAt">;
export type CancelOptions = Options<"CancelRequest">;
export type ScheduleItem<P> = Omit<ScheduleOptions<P>, "signal"> & { key: string; payload: P };

/** An operation reaches either a tag or a tenant. */
export type Selection = { tag: string; tenant?: never } | { tenant: string; tag?: never };

export type Priority = Wire["Priority"];
export type State = Wire["State"];
export type Action<P = unknown> = Answer<Wire["Action"], P>;
export type Series<P = unknown> = Answer<Wire["Series"], P>;
export type Timeline<P = unknown> = Answer<Wire["Timeline"], P>;
export type ScheduleResult = Answer<Wire["ScheduleResult"]>;
export type CancelResult = Answer<Wire["CancelResult"]>;
export type SkipResult = Answer<Wire["SkipResult"]>;
export type PauseResult = Answer<Wire["PauseResult"]>;
export type Result = Answer<Wire["Result"]>;
export type AwaitResult<O = unknown> = Omit<Answer<Wire["AwaitResult"]>, "output"> & { output: O | null };
export type EraseResult = Answer<Wire["EraseResult"]>;
export type ErasedKey = Answer<Wire["ErasedKey"]>;
export type KeySummary = Answer<Wire["KeySummary"]>;
export type FoundKeys = Answer<Wire["FoundKeys"]>;
export type ErrorGroups = Answer<Wire["ErrorGroups"]>;
export type Operation = Answer<Wire["Operation"]>;
export type Stats = Answer<Wire["Stats"]>;
export type IngestResult = Answer<Wire["IngestResult"]>;
export type Problem = Answer<Wire["Problem"]>;

/** A CloudEvent to send. Its attributes keep their spelling. */
export type IncomingEvent = Pick<Wire["IncomingEvent"], "specversion" | "id" | "source" | "type" | "subject" | "data"> & {
  time?: Time | undefined;
  [extension: string]: unknown;
};

/** An event of the stream. Give its cursor to `events` to resume after it. */
export type StreamEvent = Answer<Wire["StreamEvent"]> & { cursor: string };
