// The small ways in which a job's row or page names the worker that has its work.

import type { Schemas } from "../api";
import { href } from "../router";
import { Meter } from "../ui";
import { useText } from "./text";

/** Leads to the same job on that worker, which has the run in full. */
export function WorkerLink({ worker, job }: { worker: string; job: string }) {
  return (
    <a className="name" href={href(["jobs", worker, job])}>
      {worker}
    </a>
  );
}

/** For a row of a list, whose node has no run of its own to show. */
export function ShardBar({ work: { shards_done: done, shard_count: all } }: { work: Schemas["ClusterJob"] }) {
  const text = useText();
  return (
    <div className="run-bar">
      <Meter share={all ? done / all : undefined} label={all ? text.shardsDone(done, all) : text.shards} />
      <span className="muted small">{all > 0 && `${done}/${all}`}</span>
    </div>
  );
}
