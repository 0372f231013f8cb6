// Which keys each kind of source has, and turning a job of one kind into another.

import { exportedConnections, exportedPaths, scriptableConnections, type Heartbeat } from "../design";
import { archives, hasConnection, isRemote, readsDatabase, sourceKindOf, type SourceKind } from "../job";
import { at, remove, set, source, table, textAt, type Edit, type Path, type Value } from "../toml/model";
import { OF_ARCHIVES } from "./ArchiveFields";

export const keysOfSource = (...keys: string[]) => keys.map(source);

const OF_FOLDERS = [["watch"], ...keysOfSource("path", "include", "settle", "after_send")];
const OF_DATABASES = [["shards"], ...keysOfSource("connection", "mode", "cursor", "lookback", "start")];
const OF_SERVERS = keysOfSource("connection", "path", "include", "settle", "after_send");
const OF_SERVICES = keysOfSource(
  ...["connection", "path", "query", "headers", "inside", "success", "paging", "table", "encoding", "types"],
  ...["mode", "cursor", "first_cursor", "lookback"],
);
const OF_LOGS = keysOfSource("follow", "log_format", "parameters", "pattern", "ignore");
const OF_ROWS = [
  ...[["steps"], ["params"], ["on_error"], ["source", "key"]],
  ...["schema", "table", "lowercase", "write", "origin_column", "load_time"].map((key) => ["target", key]),
];
export const OF_FORMATS: Record<string, string[]> = {
  csv: ["encoding", "separator", "header_row"],
  xlsx: ["sheet", "header_row"],
  jsonl: ["encoding"],
  json: ["encoding", "record"],
  xml: ["encoding", "record"],
  parquet: [],
};
export const READING = [...new Set(Object.values(OF_FORMATS).flat())];

/** The keys that each kind of job may have, beside those that all may. */
const KEYS: Record<SourceKind, Path[]> = {
  tables: [
    ...OF_ROWS,
    ...OF_DATABASES,
    ...OF_ARCHIVES,
    ...keysOfSource("tables", "exclude", "where", "columns", "table"),
  ],
  query: [...OF_ROWS, ...OF_DATABASES, ...keysOfSource("query")],
  kafka: [...OF_ROWS, ...keysOfSource("connection", "topics", "exclude", "envelope", "start", "types", "omit")],
  search: [["target", "table"], ...keysOfSource("connection", "indexes", "exclude", "query", "mode")],
  data: [...OF_ROWS, ...OF_FOLDERS, ...keysOfSource("format", "types", ...READING)],
  logs: [...OF_ROWS, ...OF_LOGS, ...keysOfSource("path", "include", "format", "encoding", "start", "types")],
  files: OF_FOLDERS,
  remoteData: [...OF_ROWS, ...OF_SERVERS, ...keysOfSource("format", "types", ...READING)],
  remoteFiles: OF_SERVERS,
  rest: [...OF_ROWS, ...OF_SERVICES, ...keysOfSource("method", "body", "form", "rows", "record")],
  soap: [...OF_ROWS, ...OF_SERVICES, ...keysOfSource("envelope", "action", "record")],
  actions: [["actions"], ["params"]],
};

/** Several kinds have these, but they do not mean the same. */
const NAMESAKES = keysOfSource("format", "exclude", "start", "query", "mode", "envelope", "record", "cursor", "table");

/** Turns a job into one of another kind, keeping the settings that both have. */
export function becoming(kind: SourceKind, job: Value, heartbeat: Heartbeat): Edit[] {
  const was = sourceKindOf(job);
  if (kind === "actions") {
    const others = [
      ...KEYS[was].filter(([key]) => key !== "shards"),
      ["source"],
      ["target"],
      ["before_run"],
      ["after_run"],
      ["rate"],
      ["cluster"],
      ["shards"],
    ];
    const gone = others.filter((path) => path.length === 1 && path[0] !== "params" && at(job, ...path) !== undefined);
    const first = table({ sql: "", connection: scriptableConnections(heartbeat)[0] ?? "" });
    return [...gone.map(remove), set(["actions"], [first])];
  }
  const [connections, current] = [exportedConnections(heartbeat, kind), textAt(job, "source", "connection")];
  const isSamePlace = hasConnection(kind) ? connections.includes(current) : !hasConnection(was);
  const unfit = [
    ...(readsDatabase(was) && readsDatabase(kind) ? (archives(job) ? keysOfSource("mode") : []) : NAMESAKES),
    ...(isSamePlace ? [] : keysOfSource("path")),
  ];
  const kept = new Set(KEYS[kind].map(String).filter((key) => !unfit.map(String).includes(key)));
  // A cluster splits any kind of source.
  if (at(job, "cluster") === true) kept.add("shards");
  const connection = isSamePlace ? current : (connections[0] ?? "");
  const path = isRemote(kind) ? "" : (exportedPaths(heartbeat)[0] ?? "");
  const marks: Record<typeof kind, Record<string, Value>> = {
    tables: { connection },
    query: { connection, query: "" },
    kafka: { connection, topics: [] },
    search: { connection, indexes: [] },
    data: { path, format: "csv" },
    logs: { path, format: "nginx", follow: true },
    files: { path },
    remoteData: { connection, path, format: "csv" },
    remoteFiles: { connection, path },
    rest: { connection, method: "GET" },
    soap: { connection, envelope: "", record: "" },
  };
  const missing = Object.entries(marks[kind]).filter(
    ([key]) => key === "connection" || !kept.has(String(["source", key])) || !at(job, "source", key),
  );
  const leftOver = [...KEYS[was], ...keysOfSource("settle", "follow"), ["watch"]];
  return [
    ...leftOver.filter((path) => !kept.has(String(path)) && at(job, ...path) !== undefined).map(remove),
    ...missing.map(([key, value]) => set(["source", key], value)),
  ];
}
