// The small ways in which every view names a job, a run and what it moved.

import type { Problem, Schemas } from "../api";
import { WorkerLink } from "../cluster/labels";
import { useText as useClusterText } from "../cluster/text";
import { useCommon, useFormat } from "../i18n";
import { href } from "../router";
import { Ago, Badge, useNow, type Tone } from "../ui";
import { useText } from "./text";

export type Summary = Schemas["JobSummary"];
export type Run = Schemas["Run"];

const JOB_TONES = { troubled: "bad", running: "info", paused: "warn", idle: "neutral" } as const;
const RUN_TONES = {
  queued: "neutral",
  reading: "info",
  spooled: "info",
  applied: "good",
  sent: "info",
  failed: "bad",
  cancelled: "neutral",
  unknown: "neutral",
} as const;

export const runTone = (run: Run): Tone =>
  run.ended ? RUN_TONES[run.state] : run.refusal ? "bad" : run.is_held ? "warn" : RUN_TONES[run.state];

/** In seconds. Showing a run that is over sooner would only make the page flicker. */
const BRIEF = 2;

const isVigilant = ({ schedule }: Schemas["Job"]) => schedule === "watch" || schedule === "continuous";

/** The run under way, if it lasts. */
export function lastingRun({ runs: [run], lag }: Schemas["Job"]) {
  return run && (lag >= BRIEF || run.is_held || run.refusal || run.state === "queued") ? run : undefined;
}

export const carriesRows = ({ job }: Summary) => job.mode !== "files";

/** Only such a job's rows can be looked up. */
export const readsTables = ({ job }: Summary) =>
  ["archive", "full", "incremental", "trigger", "log"].includes(job.mode);

/** An archive may hold the only copy of its rows, so nodes refuse to reload or repair it. */
export const isArchive = ({ job }: Summary) => job.mode === "archive";

/** What keeps a job from working, if anything does. */
export function problemOfJob({ job, last_run }: Summary): Problem | undefined {
  const underWay = job.runs.map((run) => run.refusal ?? run.error).find(Boolean);
  return job.problem ?? underWay ?? (last_run?.state === "failed" ? last_run.error : undefined) ?? undefined;
}

export function JobLink({ node, job, withNode }: { node: string; job: string; withNode?: boolean }) {
  return (
    <a className="name" href={href(["jobs", node, job])}>
      {withNode && <span className="muted">{node} / </span>}
      {job}
    </a>
  );
}

export function JobBadge({ summary: { state, is_braked, job, cluster } }: { summary: Summary }) {
  const [text, clusterText] = [useText(), useClusterText()];
  if (state === "idle" && job.is_in_cluster && isVigilant(job) && !cluster?.worker) {
    return (
      <Badge dot tone="warn">
        {cluster ? clusterText.noFollower : clusterText.adrift}
      </Badge>
    );
  }
  // Such a job is at work between its runs too, and they are too short for a badge to follow.
  if (isVigilant(job) && (state === "idle" || (state === "running" && !lastingRun(job)))) {
    return (
      <Badge dot tone="good">
        {job.schedule === "watch" ? text.watching : text.following}
      </Badge>
    );
  }
  return (
    <Badge dot tone={JOB_TONES[state]}>
      {state === "paused" && is_braked && !job.is_paused ? text.braked : text.states[state]}
    </Badge>
  );
}

export function RunBadge({ run }: { run: Run }) {
  const text = useText();
  const standstill = !run.ended && (run.refusal ? text.refused : run.is_held && text.held);
  return <Badge tone={runTone(run)}>{standstill || text.runStates[run.state]}</Badge>;
}

export function LastRun({ summary }: { summary: Summary }) {
  const [text, clusterText, common] = [useText(), useClusterText(), useCommon()];
  const { node, job, cluster, last_run, last_run_on, state, node_health } = summary;
  const run = job.runs.find((run) => run.refusal) ?? last_run;
  // A continuous job keeps no record of the runs that go well.
  if (job.schedule === "continuous" && state !== "troubled") {
    // Only the worker that follows it knows its lag.
    if (job.is_in_cluster && cluster?.worker !== node) {
      return (
        <span className="muted nowrap">
          {cluster?.worker ? (
            <>
              {clusterText.followedBy} <WorkerLink worker={cluster.worker} job={job.name} />
            </>
          ) : (
            "–"
          )}
        </span>
      );
    }
    const isCurrent = state !== "paused" && node_health !== "silent" && !lastingRun(job);
    return <span className="muted">{isCurrent ? text.upToDate : "–"}</span>;
  }
  if (!run) return <span className="muted">{common.never}</span>;
  return (
    <span className="nowrap">
      <RunBadge run={run} />{" "}
      <span className="muted">
        <Ago time={run.ended ?? run.accepted} />
        {last_run_on && run === last_run && (
          <>
            {" "}
            · <WorkerLink worker={last_run_on} job={job.name} />
          </>
        )}
      </span>
    </span>
  );
}

export function NextRun({ job: { next_run, runs, is_paused } }: { job: Schemas["Job"] }) {
  const [text, now] = [useText(), useNow()];
  if (!next_run || is_paused) return "–";
  if (Date.parse(next_run) > now) return <Ago time={next_run} />;
  return runs.length ? text.afterThis : text.due;
}

const SECONDS = { s: 1, m: 60, h: 3600, d: 86400 };

export function Schedule({ job: { schedule } }: { job: Schemas["Job"] }) {
  const [text, format] = [useText(), useFormat()];
  if (!schedule) return text.onRequest;
  if (schedule === "watch" || schedule === "continuous") return text[schedule];
  if (schedule.startsWith("at ")) return schedule.slice(3);
  const [, minute = "", hour] = /^(\d+) (\d+) \* \* \*$/.exec(schedule) ?? [];
  if (hour) return text.daily(`${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`);
  const [, minutes] = /^\*\/(5|10|15|20|30) \* \* \* \*$/.exec(schedule) ?? [];
  if (minutes) return text.every(format.duration(Number(minutes) * 60));
  const [, count, unit] = /^every (\d+)([smhd])$/.exec(schedule) ?? [];
  if (unit) return text.every(format.duration(Number(count) * SECONDS[unit as keyof typeof SECONDS]));
  return schedule.startsWith("after ") ? text.after(schedule.slice(6)) : <code>{schedule}</code>;
}

export function Amount({ tally: { rows, files, bytes } }: { tally: Schemas["Tally"] }) {
  const [text, format] = [useText(), useFormat()];
  const counts = [rows > 0 && text.rows(rows), files > 0 && text.files(files)].filter(Boolean);
  if (!counts.length) return <span className="muted">{text.nothing}</span>;
  return (
    <>
      {counts.join(", ")}
      {bytes > 0 && <span className="muted"> · {format.bytes(bytes)}</span>}
    </>
  );
}
