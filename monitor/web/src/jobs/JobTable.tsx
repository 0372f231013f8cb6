import "./jobs.css";

import { ArrowRightLeft, SearchX } from "lucide-react";
import { api, unwrap, type Schemas } from "../api";
import { ShardBar } from "../cluster/labels";
import { JobButton } from "../commands/JobButton";
import { useCommon, useFormat } from "../i18n";
import { HealthBadge } from "../nodes/labels";
import { Empty, Paged, Table, type Column } from "../ui";
import { JobProblem } from "./JobProblem";
import { JobBadge, JobLink, lastingRun, LastRun, NextRun, Schedule, type Summary } from "./labels";
import { RunBar } from "./RunProgress";
import { useText } from "./text";

interface JobTableProps {
  filter: { node?: string; q?: string; state?: Schemas["JobState"] };
  limit?: number;
  /** Leaves errors out, where the view shows them elsewhere. */
  brief?: boolean;
}

/** Busy jobs start and end all the time, and a row must not move while somebody aims at its button. */
function steadily(one: Summary, other: Summary) {
  const trouble = Number(other.state === "troubled") - Number(one.state === "troubled");
  return trouble || one.node.localeCompare(other.node) || one.job.name.localeCompare(other.job.name);
}

export function JobTable({ filter, limit = 50, brief }: JobTableProps) {
  const [text, common, format] = [useText(), useCommon(), useFormat()];
  const fetch = (after: string | undefined) =>
    unwrap(api.GET("/api/v1/jobs", { params: { query: { ...filter, after, limit } } }));

  const columns: Column<Summary>[] = [
    { header: common.job, cell: ({ node, job }) => <JobLink withNode={!filter.node} node={node} job={job.name} /> },
    {
      header: common.state,
      cell: (summary) => (
        <div className="job-state">
          {summary.node_health === "silent" ? <HealthBadge health="silent" /> : <JobBadge summary={summary} />}
        </div>
      ),
    },
    {
      header: `${text.source} → ${text.target}`,
      optional: true,
      cell: ({ job }) => (
        <span className="muted ends" title={job.source}>
          {job.to.length ? `${job.source} → ${job.to.join(", ")}` : "–"}
        </span>
      ),
    },
    { header: text.schedule, optional: true, cell: ({ job }) => <Schedule job={job} /> },
    {
      header: text.lastRun,
      optional: true,
      cell: (summary) => {
        const run = lastingRun(summary.job);
        const { cluster: work, node, state } = summary;
        const isElsewhere = state === "running" && typeof work?.run === "number" && work.worker !== node;
        return (
          <div className="job-activity">
            {isElsewhere ? (
              <ShardBar work={work} />
            ) : run && !run.refusal ? (
              <RunBar run={run} />
            ) : (
              <LastRun summary={summary} />
            )}
          </div>
        );
      },
    },
    {
      header: text.nextRun,
      optional: true,
      cell: ({ job }) => (
        <div className="job-time">
          <NextRun job={job} />
        </div>
      ),
    },
    {
      header: text.lag,
      kind: "number",
      optional: true,
      cell: ({ job }) => <div className="job-time">{job.lag ? format.duration(job.lag) : "–"}</div>,
    },
    {
      header: common.actions,
      kind: "actions",
      cell: ({ node, job }) => {
        const button = { node, job: job.name, variant: "ghost", small: true, iconOnly: true } as const;
        return (
          <div className="row">
            <JobButton {...button} verb="run" />
            <JobButton {...button} verb={job.is_paused ? "resume" : "pause"} />
          </div>
        );
      },
    },
  ];

  const empty =
    filter.q || filter.state ? (
      <Empty icon={SearchX} title={common.noMatch}>
        {common.noMatchHint}
      </Empty>
    ) : (
      <Empty icon={ArrowRightLeft} title={text.noJobs}>
        {text.noJobsHint}
      </Empty>
    );
  return (
    <Paged queryKey={["jobs", filter, limit]} fetch={fetch}>
      {(jobs) => (
        <Table
          label={text.title}
          columns={columns}
          rows={[...jobs].sort(steadily)}
          rowKey={({ node, job }) => `${node}/${job.name}`}
          isStale={({ node_health }) => node_health === "silent"}
          detail={(summary) => !brief && summary.state === "troubled" && <JobProblem summary={summary} />}
          empty={empty}
        />
      )}
    </Paged>
  );
}
