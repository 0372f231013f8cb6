// What a job's file means: its kind of source, its steps, what starts it, and which box each key belongs to.

import { at, isTable, itemsAt, keysAt, listAt, table, textAt, type Path, type Value } from "./toml/model";

export type SourceKind =
  | ("tables" | "query" | "kafka" | "search" | "rest" | "soap")
  | ("data" | "logs" | "files" | "remoteData" | "remoteFiles")
  | "actions";

/** No other kind of source has these. The form for REST always writes a `method`. */
const OF_SERVICES = ["method", "rows", "paging", "headers", "body", "form", "success", "inside", "first_cursor"];

export function sourceKindOf(job: Value): SourceKind {
  const has = (key: string) => at(job, "source", key) !== undefined;
  if (at(job, "actions") !== undefined) return "actions";
  if (has("connection")) {
    if (has("topics")) return "kafka";
    if (has("envelope")) return has("record") || textAt(job, "source", "envelope").includes("<") ? "soap" : "kafka";
    if (OF_SERVICES.some(has) || isTable(at(job, "source", "query"))) return "rest";
    if (has("format")) return "remoteData";
    if (has("path")) return ["key", "types", "table", "record"].some(has) ? "rest" : "remoteFiles";
    return has("indexes") ? "search" : has("query") ? "query" : "tables";
  }
  if (at(job, "source", "follow") === true || ["nginx", "regex"].includes(textAt(job, "source", "format")))
    return "logs";
  return has("format") ? "data" : "files";
}

export const readsDatabase = (kind: SourceKind) => kind === "tables" || kind === "query";
export const sendsFiles = (kind: SourceKind) => kind === "files" || kind === "remoteFiles";
export const callsService = (kind: SourceKind) => kind === "rest" || kind === "soap";
export const isRemote = (kind: SourceKind) => kind === "remoteFiles" || kind === "remoteData";

/** The kinds of connection, as an export names them, that each kind of source can read. */
export function serversOf(kind: SourceKind) {
  if (readsDatabase(kind)) return ["database"];
  if (callsService(kind)) return ["web service"];
  if (isRemote(kind)) return ["ftp", "ftps", "sftp", "s3"];
  return kind === "kafka" || kind === "search" ? [kind] : [];
}

export const hasConnection = (kind: SourceKind) => serversOf(kind).length > 0;

/** The connection whose tables the node can list and describe, if the job has one. */
export const databaseOf = (job: Value) => (readsDatabase(sourceKindOf(job)) ? textAt(job, "source", "connection") : "");

/** Files and a search cluster's documents travel as they are. */
export const takesSteps = (kind: SourceKind) => !sendsFiles(kind) && kind !== "search" && kind !== "actions";

export const archives = (job: Value) => textAt(job, "source", "mode") === "archive";
export const deletesRows = (job: Value) => archives(job) && at(job, "source", "delete") !== false;

/** The paths of an archive's child tables below `parent`, each before its own children. */
export function descendantsOf(job: Value, parent: Path = ["source"]): Path[] {
  return itemsAt(job, ...parent, "children").flatMap((_, index) => {
    const child = [...parent, "children", index];
    return [child, ...descendantsOf(job, child)];
  });
}

/** Each kind of step, as it is when it has just been added. */
export const BLANK_STEPS = {
  filter: "",
  derive: table(),
  rename: table(),
  select: [],
  drop: [],
  cast: table(),
  mask: table(),
  lookup: table(),
  dedupe: [],
  sql: "",
} satisfies Record<string, Value>;

export type StepKind = keyof typeof BLANK_STEPS;
export const STEP_KINDS = Object.keys(BLANK_STEPS) as StepKind[];

export const stepsOf = (job: Value) => itemsAt(job, "steps");
export const stepKindOf = (step: Value | undefined) => STEP_KINDS.find((kind) => at(step, kind) !== undefined);

const TRIGGER_KEYS = ["at", "every", "schedule", "after", "watch"] as const;
export type Trigger = (typeof TRIGGER_KEYS)[number] | "request";

export const triggerOf = (job: Value): Trigger =>
  at(job, "after_failure") ? "after" : (TRIGGER_KEYS.find((key) => at(job, key) ?? false) ?? blankTrigger(job));
const blankTrigger = (job: Value) => TRIGGER_KEYS.find((key) => at(job, key) === "") ?? "request";

/** A box is known by its section. The schedule's keys stand above all sections. */
export type Box = [] | ["source"] | ["steps", number] | ["target"];

export function boxOf([key, index]: Path): Box {
  if (key === "steps" && typeof index === "number") return [key, index];
  if (key === "target" || key === "on_error" || key === "after_run") return ["target"];
  return ["source", "cluster", "shards", "params", "steps", "before_run", "actions"].includes(String(key))
    ? ["source"]
    : [];
}

export function boxesOf(job: Value): Box[] {
  if (sourceKindOf(job) === "actions") return [[], ["source"]];
  return [[], ["source"], ...stepsOf(job).map((_, index): Box => ["steps", index]), ["target"]];
}

/** Whether the node refuses to choose how rows are written. */
export function mustStateWrite(job: Value) {
  if (archives(job)) return false;
  const kind = sourceKindOf(job);
  const settings = [["source"], ...keysAt(job, "source", "table").map((name) => ["source", "table", name])];
  return ["query", "data", "remoteData"].includes(kind) || settings.some((path) => textAt(job, ...path, "where"));
}

/** How rows are written if the job does not say. */
export function defaultWrite(job: Value) {
  if (mustStateWrite(job)) return undefined;
  const [kind, envelope] = [sourceKindOf(job), textAt(job, "source", "envelope")];
  if (kind === "logs") return "append";
  if (kind === "kafka") {
    return ["json", "text"].includes(envelope) && !listAt(job, "source", "key").length ? "append" : "merge";
  }
  return ["", "full"].includes(textAt(job, "source", "mode")) ? "replace" : "merge";
}

/** A pattern that matches only this table. */
export const patternOf = (name: string) => name.replace(/[*?[\]{}\\]/g, "\\$&");
export const isPattern = (text: string) => /[*?[{]/.test(text.replace(/\\./g, ""));

const nameIn = (pattern: string) => pattern.replace(/\\(.)/g, "$1");

/** Close to the node's own matching, which has the last word. It is used only for what the forms show. */
function compile(pattern: string) {
  const wildcards: Record<string, string> = { "*": "[^.]*", "?": "[^.]", "{": "(?:", "}": ")", ",": "|" };
  const source = pattern.replace(/\\.|\[[^\]]+\]|\*+|[^]/g, (token) => {
    if (token.startsWith("[") && token.length > 1) return token.replace("[!", "[^");
    return wildcards[token.charAt(0)] ?? token.slice(-1).replace(/\W/, "\\$&");
  });
  try {
    return new RegExp(`^(?:${source})$`, "i");
  } catch {
    return undefined;
  }
}

export const matches = (pattern: string, name: string) => !!compile(pattern)?.test(name);

/** Tells whether any of `patterns` takes in a table. A name ignores case unless a `known` table has it exactly. */
export function matcherOf(patterns: string[], known: string[]) {
  const [exact, names] = [new Set(known), new Set(patterns.filter((it) => !isPattern(it)).map(nameIn))];
  const loose = new Set([...names].filter((name) => !exact.has(name)).map((name) => name.toLowerCase()));
  const globs = patterns.filter(isPattern).map(compile);
  return (name: string) => names.has(name) || loose.has(name.toLowerCase()) || globs.some((it) => it?.test(name));
}

/** The tables that a job reads. Until the node has listed its tables, these are the ones named outright. */
export function tablesOf(job: Value, listed: string[] | undefined) {
  const [wanted, excluded] = [listAt(job, "source", "tables"), listAt(job, "source", "exclude")];
  const known = listed ?? wanted.filter((it) => !isPattern(it)).map(nameIn);
  const [isWanted, isExcluded] = [matcherOf(wanted, known), matcherOf(excluded, known)];
  return known.filter((name) => isWanted(name) && !isExcluded(name));
}

/** A step's patterns match in any schema, unless they name one. */
export function worksOn(step: Value | undefined, name: string) {
  const patterns = listAt(step, "tables");
  const bare = name.slice(name.indexOf(".") + 1);
  return !patterns.length || patterns.some((pattern) => matches(pattern, name) || matches(pattern, bare));
}

export const CAST_TYPES = [
  ...["text", "varchar(100)", "integer", "bigint", "smallint", "decimal", "decimal(18,2)", "double", "real"],
  ...["boolean", "date", "time", "timestamp", "timestamptz", "uuid", "json", "binary"],
];
export const ENCODINGS = ["utf-8", "gbk", "gb18030", "big5", "windows-1252"];

/** Whether a job in this mode sees every change, and so runs all the time unless it has a schedule. */
export const followsChanges = (mode: string) => mode === "trigger" || mode === "log";

export const runsAllTheTime = (job: Value) =>
  followsChanges(textAt(job, "source", "mode")) ||
  sourceKindOf(job) === "kafka" ||
  at(job, "source", "follow") === true;
