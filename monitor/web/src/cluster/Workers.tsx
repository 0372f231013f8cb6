// A cluster, on the page of one of its workers.

import type { Schemas } from "../api";
import { useCommon } from "../i18n";
import { NodeLink } from "../nodes/labels";
import { usePage } from "../nodes/Traffic";
import { Badge, Card, Notice, Prose, Table, type Column } from "../ui";
import { useText } from "./text";

type Worker = Schemas["Worker"];

export function OutOfTouch({ problem }: { problem: string }) {
  const text = useText();
  return (
    <Notice tone="bad" title={text.outOfTouch}>
      <p>
        <Prose>{problem}</Prose>
      </p>
      <p className="muted">{text.outOfTouchHint}</p>
    </Notice>
  );
}

const concern = ({ is_alive, differs_in }: Worker) => Number(!is_alive || differs_in.length > 0);

export function Workers({ node, cluster: { name, problem, workers } }: { node: string; cluster: Schemas["Cluster"] }) {
  const [text, common] = [useText(), useCommon()];
  const [rows, pager] = usePage([...workers].sort((one, other) => concern(other) - concern(one)));
  const columns: Column<Worker>[] = [
    {
      header: text.worker,
      cell: ({ name }) => (
        <>
          <NodeLink name={name} /> {name === node && <Badge>{text.thisNode}</Badge>}
        </>
      ),
    },
    {
      header: common.state,
      cell: ({ is_alive }) => (
        <Badge dot tone={is_alive ? "good" : "bad"}>
          {is_alive ? text.up : text.down}
        </Badge>
      ),
    },
    {
      header: text.slots,
      kind: "number",
      cell: ({ is_alive, busy, slots }) => (is_alive ? text.busy(busy, slots) : "–"),
    },
  ];
  const detail = ({ name, is_alive, differs_in }: Worker) =>
    is_alive &&
    differs_in.length > 0 && (
      <Notice tone="warn">
        {differs_in.map((job) => (
          <p key={job}>{text.differs(name, job)}</p>
        ))}
      </Notice>
    );
  return (
    <Card flush title={text.title} note={name || text.notJoined}>
      <Table
        label={text.workers}
        columns={columns}
        rows={rows}
        rowKey={({ name }) => name}
        detail={detail}
        isStale={() => !!problem}
      />
      {pager}
    </Card>
  );
}
