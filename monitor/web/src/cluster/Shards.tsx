// What a cluster is doing for a job, on the job's page at any of its workers.

import "./cluster.css";

import type { Schemas } from "../api";
import { useNode } from "../api/queries";
import { useCommon } from "../i18n";
import { Amount } from "../jobs/labels";
import { useText as useJobText } from "../jobs/text";
import { NodeLink } from "../nodes/labels";
import { usePage } from "../nodes/Traffic";
import { Badge, Card, Meter, Table, type Column } from "../ui";
import { WorkerLink } from "./labels";
import { useText } from "./text";
import { OutOfTouch } from "./Workers";

type Shard = Schemas["Shard"];

const SHARDS_A_PAGE = 16;
const TONES = { queued: "neutral", running: "info", done: "good", failed: "bad", unknown: "neutral" } as const;

export function ClusterWork({ detail: { node, job, cluster: work, node_health } }: { detail: Schemas["JobDetail"] }) {
  const text = useText();
  const cluster = useNode(node).data?.heartbeat?.cluster;
  if (cluster?.problem) return <OutOfTouch problem={cluster.problem} />;
  const isRun = typeof work?.run === "number";
  return (
    <div className={node_health === "silent" ? "outdated" : undefined}>
      <Card flush title={text.title} note={cluster?.name}>
        <div className="stack cluster-work">
          {work?.worker ? (
            <div className="row">
              <span className="grow">
                {isRun ? text.ledBy : text.followedBy} <WorkerLink worker={work.worker} job={job.name} />
              </span>
              {work.shard_count > 0 && <span>{text.shardsDone(work.shards_done, work.shard_count)}</span>}
            </div>
          ) : (
            <p className="muted">{work ? text.noFollowerHint : text.noRun}</p>
          )}
          {!!work?.shard_count && <Meter share={work.shards_done / work.shard_count} label={text.shards} />}
          {!!work && work.shard_count > work.shards.length && (
            <p className="muted small">{text.firstShards(work.shards.length, work.shard_count)}</p>
          )}
        </div>
        {!!work?.shards.length && <Shards key={work.run} shards={work.shards} />}
      </Card>
    </div>
  );
}

function Shards({ shards }: { shards: Shard[] }) {
  const [text, jobText, common] = [useText(), useJobText(), useCommon()];
  const [rows, pager] = usePage(shards, SHARDS_A_PAGE);
  const columns: Column<Shard>[] = [
    { header: text.shard, cell: ({ number }) => number },
    { header: common.state, cell: ({ state }) => <Badge tone={TONES[state]}>{text.shardStates[state]}</Badge> },
    { header: text.worker, cell: ({ worker }) => (worker ? <NodeLink name={worker} /> : "–") },
    { header: text.attempts, kind: "number", optional: true, cell: ({ attempts }) => attempts || "–" },
    {
      header: jobText.readSoFar,
      kind: "number",
      cell: (shard) => (shard.rows || shard.files ? <Amount tally={{ ...shard, tables: 0 }} /> : "–"),
    },
  ];
  return (
    <>
      <Table label={text.shards} columns={columns} rows={rows} rowKey={({ number }) => number} />
      {pager}
    </>
  );
}
