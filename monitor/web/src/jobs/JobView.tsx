import { PackageSearch, Workflow } from "lucide-react";
import { Failure, type Schemas } from "../api";
import { useJob } from "../api/queries";
import { Trends } from "../charts/Trends";
import { ClusterWork } from "../cluster/Shards";
import { useNodeRefusal } from "../commands/CommandButton";
import { PendingCommands } from "../commands/Commands";
import { JobButton, ReloadButton, type JobName } from "../commands/JobButton";
import { named, useFormat } from "../i18n";
import { Logs } from "../logs/Logs";
import { SilenceNotice } from "../nodes/labels";
import { href } from "../router";
import { Card, Facts, LinkButton, Loaded, Menu, Notice, Page, ProblemNotice, Prose, Tabs, useTab } from "../ui";
import { Accounts } from "./Accounts";
import { Deliveries } from "./Deliveries";
import { JobProblem } from "./JobProblem";
import { carriesRows, isArchive, JobBadge, lastingRun, LastRun, NextRun, readsTables, Schedule } from "./labels";
import { placesOf, Rejects } from "./Rejects";
import { RunProgress } from "./RunProgress";
import { Runs } from "./Runs";
import { useText } from "./text";
import { Verifications } from "./Verifications";

type Detail = Schemas["JobDetail"];

export function JobView({ node, job }: JobName) {
  const text = useText();
  const query = useJob(node, job);
  const isGone = query.error instanceof Failure && query.error.status === 404;
  const detail = isGone ? undefined : query.data;
  const trail = [
    { name: text.title, href: href(["jobs"]) },
    { name: node, href: href(["nodes", node]) },
  ];
  return (
    <Page
      title={job}
      trail={trail}
      badges={detail && <JobBadge summary={detail} />}
      actions={detail && <Controls detail={detail} />}
    >
      {query.error instanceof Failure && isGone ? (
        <>
          <ProblemNotice tone="neutral" problem={query.error.problem} />
          <Runs of={{ node, job }} />
        </>
      ) : (
        <Loaded query={query}>{(detail) => <Body detail={detail} />}</Loaded>
      )}
    </Page>
  );
}

function Controls({ detail }: { detail: Detail }) {
  const text = useText();
  const name = { node: detail.node, job: detail.job.name };
  const mayNotEdit = useNodeRefusal("edit", detail.node);
  const isMirror = carriesRows(detail) && !isArchive(detail);
  const mayNotLookUp = useNodeRefusal("control", detail.node);
  const lookUp = (
    <LinkButton icon={PackageSearch} href={href(["lookup", name.node, name.job])} refusal={mayNotLookUp}>
      {text.lookUp}
    </LinkButton>
  );
  return (
    <>
      <JobButton {...name} verb="run" variant="primary" />
      <JobButton {...name} verb={detail.job.is_paused ? "resume" : "pause"} />
      <JobButton {...name} verb="stop" />
      {isArchive(detail) && lookUp}
      <Menu label={text.more}>
        {isMirror && readsTables(detail) && lookUp}
        {isMirror && <JobButton {...name} verb="verify" />}
        {isMirror && <JobButton {...name} verb="repair" />}
        {!isArchive(detail) && <ReloadButton {...name} />}
        <JobButton {...name} verb="cancel" />
        <JobButton {...name} verb="retire" />
        <LinkButton icon={Workflow} href={href(["designer", name.node, name.job])} refusal={mayNotEdit}>
          {text.edit}
        </LinkButton>
      </Menu>
    </>
  );
}

function Body({ detail }: { detail: Detail }) {
  const [text, format] = [useText(), useFormat()];
  const { node, job } = detail;
  const name = { node, job: job.name };
  const run = lastingRun(job);
  const kept = job.retained_log;
  const { runs, rejects, deliveries, logs } = text.tabs;
  const ofRows = isArchive(detail) ? { runs, rejects, deliveries, logs } : text.tabs;
  const tabs = useTab<string>(carriesRows(detail) ? ofRows : { runs, deliveries, logs });
  const last = detail.last_run;
  return (
    <>
      {detail.node_health === "silent" && <SilenceNotice node={node} />}
      <PendingCommands node={node} job={job.name} />
      <JobProblem summary={detail} />
      <Findings detail={detail} />
      <Card>
        <Facts
          facts={[
            [text.source, job.source],
            [text.target, job.to.join(", ")],
            [text.mode, named(text.modes, job.mode)],
            [text.schedule, <Schedule job={job} />],
            [text.nextRun, <NextRun job={job} />],
            [text.lastRun, <LastRun summary={detail} />],
            [text.lag, job.lag ? format.duration(job.lag) : null],
            ...(typeof kept === "number" ? [[text.retainedLog, format.bytes(kept)] as [string, string]] : []),
          ]}
        />
      </Card>
      {run && !run.refusal && <RunProgress key={run.id} run={run} isStale={detail.node_health === "silent"} />}
      {run && job.runs.length > 1 && <Notice tone="neutral">{text.moreRuns(job.runs.length - 1)}</Notice>}
      {job.is_in_cluster && <ClusterWork detail={detail} />}
      {!run && !!last?.accounts?.length && (
        <Card flush title={text.lastAccounts} note={text.runNumber(last.id)}>
          <Accounts run={last} />
        </Card>
      )}
      <Trends {...name} unit={carriesRows(detail) ? "rows" : "bytes"} />
      <Tabs label={job.name} {...tabs} />
      {tabs.value === "runs" && <Runs of={name} isContinuous={job.schedule === "continuous"} />}
      {tabs.value === "rejects" && placesOf(detail).map((place, index) => <Rejects key={index} place={place} />)}
      {tabs.value === "verify" && <Verifications {...name} />}
      {tabs.value === "deliveries" && <Deliveries {...name} />}
      {tabs.value === "logs" && <Logs of={name} />}
    </>
  );
}

/** A verify that found differences, and a run that was missed since the last one. */
function Findings({ detail: { node, job, last_run, verifications, missed } }: { detail: Detail }) {
  const [text, format] = [useText(), useFormat()];
  const button = { node, job: job.name, small: true };
  const newest = Date.parse((job.runs.at(-1) ?? last_run)?.accepted ?? "1970");
  const miss = missed.find(({ due }) => Date.parse(due) > newest);
  const mend = (
    <>
      <JobButton {...button} verb="repair" />
      <JobButton {...button} verb="verify" />
    </>
  );
  return (
    <>
      {verifications.map(
        ({ to, is_match }) =>
          !is_match && (
            <Notice key={to} tone="warn" title={text.mismatch(to)} actions={mend}>
              {text.mismatchRemedy}
            </Notice>
          ),
      )}
      {miss && (
        <Notice tone="warn" title={text.missed(format.time(miss.due))} actions={<JobButton {...button} verb="run" />}>
          <Prose>{[miss.problem.cause, miss.problem.remedy].filter(Boolean).join("; ")}</Prose>
        </Notice>
      )}
    </>
  );
}
