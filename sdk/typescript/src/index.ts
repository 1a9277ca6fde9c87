export { LosslessNumber } from "lossless-json";
export type { BulkFilter, BulkOptions, BulkReport } from "./bulk.js";
export { Unless } from "./client.js";
export type { ActionFilter, CancelAllOptions, EraseAllOptions, EraseFilter, ErrorFilter, EventFilter, SeriesFilter } from "./client.js";
export type { Edit } from "./edit.js";
export {
  Abandoned,
  ApiError,
  Permanent,
  Snooze,
  Stopped,
  UnknownOutcomeError,
  UnlessError,
  UnreachableError,
  WebhookError,
  WorkerError,
} from "./errors.js";
export type { Inbox, Pool, PoolConnection } from "./inbox.js";
export { type Handler, Job } from "./job.js";
export type { ItemResult, Kind } from "./kind.js";
export type { InTransaction, Receipt } from "./outbox.js";
export { postgresSchema, type Transaction } from "./postgres.js";
export type { BackupOptions, ExportOptions, ImportOptions, ImportOutcome } from "./transfers.js";
export type { TlsOptions } from "./proxies.js";
export type { ClientOptions } from "./transport.js";
export type {
  Action,
  AwaitResult,
  CallOptions,
  CancelOptions,
  CancelResult,
  CountdownOptions,
  Duration,
  ErasedKey,
  EraseResult,
  ErrorGroups,
  FoundKeys,
  IncomingEvent,
  IngestResult,
  KeySummary,
  Operation,
  PauseResult,
  Priority,
  Result,
  ScheduleItem,
  ScheduleOptions,
  ScheduleResult,
  Series,
  SkipResult,
  State,
  Stats,
  Step,
  StreamEvent,
  Time,
  Timeline,
} from "./types.js";
export type { UpdateOptions } from "./update.js";
export type { WaitOptions } from "./waiting.js";
export type { WebhookJob, WebhookRequest } from "./webhook.js";
export type { Worker, WorkerOptions } from "./worker.js";
